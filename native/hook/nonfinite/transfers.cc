// How a bad value keeps its flows when its tensor is copied to or from a device.
#include "absl/algorithm/container.h"
#include "native/abi/element.h"
#include "native/hook/nonfinite/propagation.h"

namespace tfndbg {
namespace {

// A step that fails never receives what it has sent.
constexpr size_t kMostInTransit = 1024;

auto TransferKey(const Call& call, const Node& node) {
  return std::tuple(node.transfer, call.origin.scope, call.context->frame_iter().iter_id);
}

std::optional<Health> HealthIfBad(const tf::Tensor& on_host) {
  const Scanner& scanner = *SupportedScanners()[0];
  const std::optional<Element> element = ElementOf(on_host.dtype());
  if (!element || scanner.all_finite(*element, on_host.data(), on_host.NumElements())) return {};
  return scanner.scan(*element, on_host.data(), on_host.NumElements());
}

}  // namespace

void FlowTracker::NoteCopy(const TensorCopy& copy) {
  const BufferId from = BufferOf(copy.from), to = BufferOf(copy.to);
  if (from == to) return;
  const tf::Tensor* on_host = !copy.from_device ? &copy.from : !copy.to_device ? &copy.to : nullptr;
  const std::optional<Health> health = on_host ? HealthIfBad(*on_host) : std::nullopt;
  if (on_host ? !health : !MayBeBad(from)) return Forget(to);

  std::lock_guard lock(mutex_);
  const BadBuffer* known = health ? buffers_.Match(from, *health, 0) : buffers_.Find(from);
  if (!known && !health) return;
  BadBuffer buffer = known ? *known : BadBuffer{*health};
  buffer.copied_from = copy.from_device ? copy.from_device->name() : "";
  Put(to, std::move(buffer));
}

void FlowTracker::NoteSent(const Call& call, const Node& node) {
  const BufferId id = KernelTensor(call, node, Role::kInput, 0, When::kBeforeKernel).buffer();
  std::lock_guard lock(mutex_);
  ever_sent_ = true;
  if (in_transit_.size() >= kMostInTransit) in_transit_.clear();
  if (const BadBuffer* buffer = buffers_.Find(id)) in_transit_[TransferKey(call, node)] = *buffer;
}

void FlowTracker::NoteReceived(const Call& call, const Node& node) {
  const KernelTensor output(call, node, Role::kOutput, 0);
  if (!(ever_sent_ || buffers_.any()) || !output.exists()) return;
  std::unique_lock lock(mutex_);
  if (auto sent = in_transit_.extract(TransferKey(call, node))) {
    return Put(output.buffer(), std::move(sent.mapped()));
  }
  lock.unlock();
  Forget(output.buffer());
}

std::vector<UnseenExit> FlowTracker::NoteExits(const Request& request,
                                               std::vector<UnseenExit> exits) {
  if (exits.empty()) return {};
  std::lock_guard lock(mutex_);
  const auto is_followed = [&](const UnseenExit& exit) {
    return buffers_.Match(exit.output.buffer, exit.output.record.health, 0);
  };
  exits.erase(std::remove_if(exits.begin(), exits.end(), is_followed), exits.end());
  if (exits.empty()) return {};

  const auto has_nan = [](const UnseenExit& exit) { return HasNan(exit.output.record.health); };
  const auto with_nan = absl::c_find_if(exits, has_nan);
  const UnseenExit& first = with_nan == exits.end() ? exits[0] : *with_nan;
  TensorRecord record = first.output.record;
  // The step's result is the input of its last kernel.
  if (record.role == Role::kInput) record.role = Role::kOutput;
  const auto hop = std::make_shared<Hop>(
      Hop{nullptr, record.key, std::make_shared<std::vector<PinnedTensor>>(1, PinnedTensor{record}),
          first.node->deferred, first.device});
  const Flow flow = {hop, hop, Source::kFed, 0, NAN, 0, has_nan(first), true};
  log_.Store(request, flow);
  log_.Store(request, flow, kLeft);
  for (const UnseenExit& exit : exits)
    Put(exit.output.buffer, {exit.output.record.health, 0, {flow}});
  return exits;
}

void FlowTracker::Forget(BufferId id) {
  if (!MayBeBad(id)) return;
  std::lock_guard lock(mutex_);
  if (BadBuffer* buffer = buffers_.Find(id)) StopAwaitingUse({}, *buffer, false);
  buffers_.Erase(id);
}

std::string FlowTracker::UnseenDevice(const Call& call, const Node& node, BufferId id) {
  if (node.received_from) return *node.received_from;
  const BadBuffer* buffer = buffers_.Find(id);
  if (buffer && buffer->copied_from) return *buffer->copied_from;
  const bool is_data = node.traits.kind == Kind::kConstant || node.traits.in_pipeline;
  return node.on_cpu || is_data ? "" : call.device->name();
}

}  // namespace tfndbg
