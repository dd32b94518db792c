// Eager ops on devices whose checks are enqueued, and whose verdicts nobody has waited for yet.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_PENDING_CALLS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_PENDING_CALLS_H_

#include <list>
#include <mutex>

#include "native/hook/watch/finite_checks.h"
#include "native/hook/watch/held_call.h"

namespace tfndbg {

struct PendingCall {
  HeldCall held;
  // Its output is checked although it only reads a variable, which may have gone bad unseen.
  bool first_read;
  View view = {};
  CallKey key = {};
  size_t first_check = 0, end_check = 0;
};

class PendingCalls {
 public:
  using Verdict = FiniteChecks::Verdict;

  explicit PendingCalls(Journal& journal) : journal_(journal) {}

  // Around the kernel. End returns whether the calls should be settled now.
  PendingCall* Begin(const Call& call, const Node& node, bool first_call);
  bool End(const Call& call, const View& view, const CallKey& key);
  // In place of End, for a kernel that failed.
  void Drop(const PendingCall* pending);

  // Waits once, and then visits the finished calls in their order, each with its worst verdict.
  void Settle(absl::FunctionRef<void(PendingCall&, Verdict)> visit);

 private:
  std::list<PendingCall> TakeRunning(const PendingCall* pending);

  Journal& journal_;
  std::mutex mutex_;
  std::list<PendingCall> running_, finished_;
  FiniteChecks checks_;
  size_t bytes_ = 0;
  std::atomic<bool> any_finished_ = false;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_PENDING_CALLS_H_
