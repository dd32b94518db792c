// One watch: turns kernel calls into the records of one part of a recording.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_WATCH_H_
#define TFNDBG_NATIVE_HOOK_WATCH_WATCH_H_

#include <atomic>
#include <list>
#include <mutex>

#include "native/hook/hook.h"
#include "native/hook/intercept/call.h"
#include "native/hook/nonfinite/propagation.h"
#include "native/hook/rerun/device_steps.h"
#include "native/hook/stepping/stepper.h"
#include "native/hook/watch/batches.h"
#include "native/hook/watch/copies.h"
#include "native/hook/watch/failures.h"
#include "native/hook/watch/in_flight.h"
#include "native/hook/watch/nodes.h"
#include "native/hook/watch/pending_calls.h"
#include "native/hook/watch/selections.h"
#include "native/hook/watch/shortcuts.h"
#include "native/recorder/journal.h"
#include "native/recorder/ring.h"

namespace tfndbg {

class Watch {
 public:
  // What one thread at a time may use without a lock.
  struct Writer {
    Writer(Ring& ring, Journal& journal)
        : calls(ring, RecordType::kCall),
          tensors(ring, RecordType::kTensor),
          digests(ring, RecordType::kDigest),
          probes(ring, RecordType::kProbe),
          logs(ring, RecordType::kLog),
          in_flight(journal) {}
    Ring::Stream calls, tensors, digests, probes, logs;
    InFlightSlots in_flight;
    InFlightRecord* step = nullptr;
    KernelMap kernels;
    Selections::Cache selection;
  };

  Watch(WatchOptions options, uint32_t serial);
  ~Watch();

  Writer* NewWriter();
  View Begin(Call& call, const CallKey& key, Writer& writer);
  void BeginStep(CallKey key, const CallSite* site, Writer& writer);
  // `key` has the call's own identity; this watch adds its node and its step. Returns whether the
  // stepper may want to stop.
  bool End(const Call& call, const View& view, CallKey key, int64_t end_ns, Writer& writer);
  // These three and their private helpers are in device_watch.cc.
  void CheckStep(const CallKey& step, const Request& request);
  void SettleDevices(Writer& writer);
  void NoteCopy(const TensorCopy& copy, Writer& writer);
  // Completes a key, for a thread whose origin has this view. The view may be of an earlier watch.
  CallKey Locate(CallKey key, const View& view) const;
  // Stores what a dying thread was working on. `call` is null if it is over or unknown.
  void Interrupt(const Call* call, const View& view, const CallKey& key);
  void Crash(const View& view, CrashRecord record, std::string_view fields);
  void AnnounceCrash() const;

  // A fault of ours ends the watch with one message, and leaves the program running.
  void Fail(const char* reason);
  void FailIfTruncated() {
    if (journal_.file().truncated() || ring_.file().truncated()) Fail("its files were truncated");
  }
  // Also notices a truncation that no write has run into.
  void CheckFiles() {
    journal_.file().CheckSize();
    ring_.file().CheckSize();
    FailIfTruncated();
  }
  bool failed() const { return failed_.load(std::memory_order_relaxed); }

  int64_t MarkStep();
  uint32_t serial() const { return serial_; }
  const WatchOptions& options() const { return options_; }
  Journal& journal() { return journal_; }
  DeferredGraphs& deferred_graphs() { return deferred_graphs_; }
  FlowTracker& flows() { return flows_; }
  DeviceSteps& device_steps() { return device_steps_; }
  Failures& failures() { return failures_; }
  Batches& batches() { return batches_; }
  Copies& copies() { return copies_; }
  Selections& selections() { return selections_; }
  // Null unless the watch streams.
  const std::shared_ptr<Stepper>& stepper() const { return stepper_; }

 private:
  bool KeepsAll(const View& view) const;
  bool ReadsDeviceNow(const Call& call, View& view, bool first_call, Writer& writer);
  void EndUnread(const Call& call, const View& view, const CallKey& key, Writer& writer);
  void SaveCompiled(const Call& call, const Node& node, const CallKey& key,
                    const std::vector<BadOutput>& outputs, bool bad_inputs);
  void NoteUnread(const Node& node, uint64_t unread);
  // Both return whether a tensor meets the stepper's stop condition.
  bool Inspect(const Call& call, const View& view, const CallKey& key, Writer& writer);
  bool InspectOutput(const Call& call, KernelTensor& output, const View& view, const CallKey& key,
                     Writer& writer, std::vector<BadOutput>& bad);

  const WatchOptions options_;
  const uint32_t serial_;
  Journal journal_;
  Ring ring_;
  DeferredGraphs deferred_graphs_;
  NodeTable nodes_;
  Shortcuts shortcuts_{options_};
  SavedCalls saved_;
  FilesRead files_;
  FlowTracker flows_;
  Failures failures_{flows_, saved_, files_};
  Batches batches_;
  SavedSteps saved_steps_;
  DeviceSteps device_steps_{flows_, saved_steps_};
  Copies copies_;
  PendingCalls pending_{journal_};
  Selections selections_;
  std::shared_ptr<Stepper> stepper_;
  std::mutex writers_mutex_;
  std::list<Writer> writers_;
  std::map<const CallSite*, uint32_t> callers_;
  std::atomic<int64_t> marked_step_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_WATCH_H_
