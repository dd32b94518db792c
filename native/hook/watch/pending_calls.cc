#include "native/hook/watch/pending_calls.h"

#include "absl/algorithm/container.h"

namespace tfndbg {
namespace {

constexpr size_t kMostPendingCalls = 512;
constexpr size_t kMostHeldBytes = 64 << 20;

}  // namespace

PendingCall* PendingCalls::Begin(const Call& call, const Node& node, bool first_call) {
  PendingCall pending = {HeldCall(call, node, kMostHeldBytes / 4),
                         first_call && node.traits.reads_variables};
  std::lock_guard lock(mutex_);
  return &running_.emplace_back(std::move(pending));
}

std::list<PendingCall> PendingCalls::TakeRunning(const PendingCall* pending) {
  std::list<PendingCall> taken;
  taken.splice(taken.end(), running_,
               absl::c_find_if(running_, [&](const auto& each) { return &each == pending; }));
  return taken;
}

void PendingCalls::Drop(const PendingCall* pending) {
  std::lock_guard lock(mutex_);
  TakeRunning(pending);
}

bool PendingCalls::End(const Call& call, const View& view, const CallKey& key) {
  const Node& node = *view.node;
  PendingCall& pending = *view.pending;
  pending.held.HoldOutputs(call, node);
  pending.view = view;
  pending.key = key;
  // A constant was scanned on the host, as it was copied.
  const bool hands_on = node.traits.kind == Kind::kPasses || node.traits.kind == Kind::kConstant;

  std::lock_guard lock(mutex_);
  pending.first_check = checks_.size();
  if (!hands_on || pending.first_read) {
    ForEachResult(call, node, [&](const KernelTensor& result) {
      if (!result.has_floats()) return;
      checks_.Enqueue(DeviceStreams(call), result.tensor(), result.DeclaredMemory());
    });
  }
  pending.end_check = checks_.size();
  if (pending.end_check > pending.first_check) ++journal_.header().unsettled_calls;
  finished_.splice(finished_.end(), TakeRunning(&pending));
  any_finished_ = true;
  bytes_ += pending.held.bytes();
  return bytes_ > kMostHeldBytes || finished_.size() >= kMostPendingCalls ||
         pending.held.can_change();
}

void PendingCalls::Settle(absl::FunctionRef<void(PendingCall&, Verdict)> visit) {
  if (!any_finished_) return;
  std::lock_guard lock(mutex_);
  const std::vector<Verdict> verdicts = checks_.Settle();
  for (PendingCall& pending : std::exchange(finished_, {})) {
    Verdict worst = Verdict::kFinite;
    for (size_t i = pending.first_check; i < pending.end_check && worst != Verdict::kBad; ++i) {
      if (verdicts[i] != Verdict::kFinite) worst = verdicts[i];
    }
    visit(pending, worst);
  }
  bytes_ = journal_.header().unsettled_calls = 0;
  any_finished_ = false;
}

}  // namespace tfndbg
