// What a watch does with a kernel on a device other than the CPU. Each read of its tensors is a
// wait, so at the level `check` they are read only to follow a bad value that is already known.
// The others are left to PendingCalls if they are eager ops, and to DeviceSteps if not.
#include "absl/algorithm/container.h"
#include "native/hook/watch/watch.h"

namespace tfndbg {
namespace {

// Such a kernel does something of its own. The others carry tensors into and out of a function.
bool IsOwnOp(const Node& node) {
  return node.traits.kind != Kind::kArgument && node.traits.kind != Kind::kResult;
}

// Its outputs are new values, and not those of a buffer that something else made.
bool WritesOutputs(const Node& node) {
  return IsOwnOp(node) && node.traits.kind != Kind::kPasses &&
         node.traits.kind != Kind::kConstant && node.transfer.empty();
}

}  // namespace

bool Watch::ReadsDeviceNow(const Call& call, View& view, bool first_call, Writer& writer) {
  const Node& node = *view.node;
  if (KeepsAll(view)) {
    SettleDevices(writer);
    return true;
  }
  if (node.eager && !node.traits.is_xla) {
    if (IsOwnOp(node)) view.pending = pending_.Begin(call, node, first_call);
    return false;
  }
  for (int slot = 0; flows_.any() && slot < SlotCount(call, node, Role::kInput); ++slot) {
    const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (input.exists() && flows_.MayBeBad(input.buffer())) return true;
  }
  return false;
}

void Watch::EndUnread(const Call& call, const View& view, const CallKey& key, Writer& writer) {
  const Node& node = *view.node;
  const bool is_checked = !view.pending && device_steps_.AddExits(call, *view.node, key);
  const Unread skipped = is_checked ? kInsideStep : kAcceleratorMemory;
  // A step's result that cannot be checked.
  uint64_t unread = !is_checked && !node.eager && node.traits.kind == Kind::kResult && key.function
                        ? KernelTensor(call, node, Role::kInput, 0).unread_so_far()
                        : kRead;
  if (WritesOutputs(node)) {
    ForEachResult(call, node, [&](const KernelTensor& result) {
      unread |= result.unread_so_far();
      if (view.pending || !result.has_floats()) return;
      unread |= skipped;
      flows_.Forget(result.buffer());
    });
  }
  NoteUnread(node, unread);
  if (view.pending && (pending_.End(call, view, key) || options_.stop_on_nan)) {
    SettleDevices(writer);
  }
}

void Watch::NoteUnread(const Node& node, uint64_t unread) {
  __atomic_fetch_or(&node.record->unread, unread, __ATOMIC_RELAXED);
  if (!node.listed && unread & (kAcceleratorMemory | kUnknownDtype)) {
    __atomic_fetch_add(&journal_.header().unlisted_unread_calls, 1, __ATOMIC_RELAXED);
  }
}

void Watch::CheckStep(const CallKey& step, const Request& request) {
  for (const Node* node : device_steps_.Close(step, request)) NoteUnread(*node, kAcceleratorMemory);
}

void Watch::SettleDevices(Writer& writer) {
  pending_.Settle([&](PendingCall& pending, PendingCalls::Verdict verdict) {
    View& view = pending.view;
    const Node& node = *view.node;
    if (verdict == PendingCalls::Verdict::kUnknown) NoteUnread(node, kAcceleratorMemory);
    const bool bad = verdict == PendingCalls::Verdict::kBad;
    if (!bad && !flows_.any()) return;
    const auto may_be_bad = [&](BufferId id) { return flows_.MayBeBad(id); };
    if (bad || absl::c_any_of(pending.held.Buffers(Role::kInput), may_be_bad)) {
      pending.held.Revive([&](const Call& call) {
        view.suspect = flows_.Before(call, node, false) || pending.first_read;
        Inspect(call, view, pending.key, writer);
      });
    }
    if (bad || !WritesOutputs(node)) return;
    for (const BufferId id : pending.held.Buffers(Role::kOutput)) flows_.Forget(id);
  });
}

void Watch::NoteCopy(const TensorCopy& copy, Writer& writer) {
  if (options_.level == Level::kRecord) return;
  // The copy has already waited for that device.
  if (copy.from_device) SettleDevices(writer);
  flows_.NoteCopy(copy);
}

}  // namespace tfndbg
