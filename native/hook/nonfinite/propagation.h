// Follows each NaN and infinity from where it enters the program to where it leaves a call. It only
// records what happened: tfnative_dbg/findings/nonfinite decides what is a fault.
#ifndef TFNDBG_NATIVE_HOOK_NONFINITE_PROPAGATION_H_
#define TFNDBG_NATIVE_HOOK_NONFINITE_PROPAGATION_H_

#include <mutex>
#include <vector>

#include "native/hook/crash/saved_calls.h"
#include "native/hook/nonfinite/bad_buffers.h"
#include "native/hook/nonfinite/flow_log.h"
#include "native/hook/watch/files_read.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {

// An output or a written variable that has a NaN or an infinity.
struct BadOutput {
  BufferId buffer;
  TensorRecord record;
  int64_t first_bad = -1;
};

// Such a tensor of a kernel on a device, found when its step ended.
struct UnseenExit {
  BadOutput output;
  const Node* node;
  std::string device;
};

// Where a kernel's bad outputs came from.
struct Provenance {
  bool bad_inputs = false;
  // It made the first bad value, or the first NaN.
  bool born_here = false;
  // Another kernel computed one of its bad inputs, which the program thus did not supply.
  bool born_earlier = false;
};

// What a kernel that returned an error was given.
struct FailedInputs {
  // Its inputs, and that of `cast`.
  std::vector<PinnedTensor> tensors;
  // The start of the flow of a bad value that may have led to the error, or "".
  std::string start;
  // If no input is bad: the call that made an integer of that value just before, or zero.
  uint64_t cast = 0;
};

// For a kernel whose inputs and outputs are finite, only Before runs.
class FlowTracker {
 public:
  // With `filtered`, some kernels are not seen. A value then cannot be followed, so it is taken to
  // leave its call at once.
  FlowTracker(Journal& journal, DeferredGraphs& graphs, SavedCalls& saved, FilesRead& files,
              bool filtered, FlowLog::Listener on_unseen_left)
      : log_(journal, graphs, std::move(on_unseen_left)),
        saved_(saved),
        files_(files),
        filtered_(filtered) {}

  // Copies the inputs that the kernel may overwrite. Returns whether an input is bad.
  bool Before(const Call& call, const Node& node, bool first_call);
  // After a kernel with a bad input, and before the next two: its inputs count as used.
  void NoteUse(const Call& call, const Node& node);
  Provenance After(const Call& call, Node& node, const CallKey& key,
                   const std::vector<BadOutput>& outputs);
  // For a kernel with a bad input and no bad output, and for a function's result.
  void AfterInputsOnly(const Call& call, const Node& node, const CallKey& key);
  FailedInputs AfterFailure(const Call& call, const Node& node, const CallKey& key);
  // For a tensor that reaches Python with no kernel's help.
  void HandOver(const Request& request, BufferId id, const Health& health, Handover how);
  // Marks the garbage in an uninitialized output, so that it is never reported.
  void NoteUnwritten(const KernelTensor& output, const CallKey& key);
  // When the watch ends.
  void Finish();

  // For tensors that go to or from a device. They are in transfers.cc.
  void NoteCopy(const TensorCopy& copy);
  // Before a _Send whose input is bad, and after any _Recv.
  void NoteSent(const Call& call, const Node& node);
  void NoteReceived(const Call& call, const Node& node);
  // Starts one flow for those that are not followed already, and returns them.
  std::vector<UnseenExit> NoteExits(const Request& request, std::vector<UnseenExit> exits);
  // The buffer has been written, and what was known of it no longer holds.
  void Forget(BufferId id);

  bool any() const { return buffers_.any(); }
  bool knows_every_bad_buffer() const { return !buffers_.has_forgotten(); }
  bool MayBeBad(BufferId id) const { return buffers_.any() && buffers_.MayHold(id); }

 private:
  struct BadInput {
    BufferId buffer;
    int slot;
    Health health;
    std::optional<std::vector<BadElement>> elements;  // of a variant
    std::string unseen_device;
  };
  struct Inputs {
    std::vector<PinnedTensor> records;
    std::vector<BadInput> bad;
  };

  Inputs DescribeInputs(const Call& call, const Node& node, const CallKey& key);
  bool IsPassedOn(const Call& call, const Node& node, const BadOutput& output);
  // Returns whether it continued the flow of an earlier birth.
  bool Follow(const Call& call, const Node& node, const CallKey& key,
              const std::vector<BadOutput>& outputs, const Inputs& inputs);

  // The rest need the mutex. `here` is the hop of the current call.
  std::vector<Flow> Inherit(const Call& call, const Hop& here, const Inputs& inputs);
  // The flows in a list or a sparse matrix. `nan` is whether a NaN is to be explained.
  std::vector<Flow> OfElements(const Call& call, const std::vector<BadElement>& elements, bool nan);
  // Gives `flows` to the bad elements of this output, which the kernel has made.
  void PutElements(const Call& call, const Node& node, int slot, const std::vector<Flow>& flows);
  Flow Start(const Call& call, const Hop& here, Source source, int slot, bool nan,
             double witness = NAN, const std::string& unseen_device = "");
  // The device that a bad value with no flow came from, or "" if it is the CPU.
  std::string UnseenDevice(const Call& call, const Node& node, BufferId id);
  void Extend(const Call& call, const Hop& here, Flow& flow, bool nan);
  void Put(BufferId id, BadBuffer buffer);
  void AwaitUse(const Request& request, BadBuffer& buffer);
  // Without `used`, the tensor is gone or has been read, and its flows have left.
  void StopAwaitingUse(const Request& request, BadBuffer& buffer, bool used);
  std::vector<Flow>& LastStored(bool in_pipeline, bool nan) {
    return last_stored_[in_pipeline][nan];
  }

  FlowLog log_;
  SavedCalls& saved_;
  FilesRead& files_;
  const bool filtered_;
  std::mutex mutex_;
  BadBuffers buffers_;
  // The last bad values that went into a pipeline, and into any other container. They stand in
  // for what comes out as a copy, and so cannot be found by its address.
  std::vector<Flow> last_stored_[2][2];
  // The last bad value that was cast to an integer, which no longer shows that it is bad.
  std::optional<std::pair<PinnedTensor, Flow>> last_cast_;
  // Sent and not yet received: by the transfer's name, the scope, and the loop iteration.
  std::map<std::tuple<std::string, int64_t, int64_t>, BadBuffer> in_transit_;
  std::atomic<bool> ever_sent_ = false;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_NONFINITE_PROPAGATION_H_
