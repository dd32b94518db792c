#include "native/hook/nonfinite/propagation.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "native/hook/intercept/debugger.h"

namespace tfndbg {
namespace {

constexpr size_t kMostFlows = 8;
constexpr uint32_t kMostHops = 32;
// A kernel can have thousands of inputs; a finding needs only the first few and the bad ones.
constexpr size_t kInputsKept = 16;

// How large an input may be for a copy of it to be worth its time on every call.
size_t SnapshotLimit(const Node& node, bool first_call) {
  if (first_call) return Snapshots::kArenaBytes;
  return node.traits.kind == Kind::kRisky ? 128 << 10 : 4 << 10;
}

bool CanOverwriteInputs(Kind kind) {
  return kind == Kind::kComputes || kind == Kind::kRisky || kind == Kind::kMoves;
}

int64_t ScopeOf(const Call& call) { return call.context->step_id(); }

// Keeps one flow for each start, and of too many, the earliest that a kernel computed.
void Prune(std::vector<Flow>& flows) {
  const auto rank = [](const Flow& flow) {
    return std::tuple(flow.source != Source::kComputed, !flow.nan, flow.first->key.time_ns);
  };
  absl::c_stable_sort(flows, [&](auto& a, auto& b) { return rank(a) < rank(b); });
  std::vector<Flow> kept;
  for (Flow& flow : flows) {
    const auto same_start = [&](const Flow& other) {
      return other.first->key.node == flow.first->key.node && other.source == flow.source &&
             other.slot == flow.slot;
    };
    if (kept.size() < kMostFlows && absl::c_none_of(kept, same_start)) kept.push_back(flow);
  }
  flows = std::move(kept);
}

// For ops that Grappler has chained into one: an input value from which a bad one came.
double Witness(const Call& call, const Node& node) {
  if (call.kernel->type_string() != "_UnaryOpsComposition") return NAN;
  const int64_t index = KernelTensor(call, node, Role::kOutput, 0).FirstNonFinite();
  return KernelTensor(call, node, Role::kInput, 0).At(index);
}

}  // namespace

bool FlowTracker::Before(const Call& call, const Node& node, bool first_call) {
  const bool copies = call.snapshots && CanOverwriteInputs(node.traits.kind);
  // No kernel has scanned what such a one is given.
  const bool unvouched = copies && (partial_ || node.arguments_unseen);
  if (!copies && !buffers_.any()) return false;
  bool suspect = false;
  for (int slot = 0; slot < SlotCount(call, node, Role::kInput); ++slot) {
    const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (!input.exists() || !input.has_floats()) continue;
    const auto bytes = input.bytes();
    if (copies && bytes.size() <= SnapshotLimit(node, first_call))
      call.snapshots->Take(slot, bytes);
    const bool listed = buffers_.any() && buffers_.MayHold(input.address());
    if (!listed && !unvouched) continue;
    const bool finite = input.LooksFinite();
    suspect |= !finite;
    if (finite && !listed) continue;
    // From here on, an overwritten input was bad exactly if it has an entry.
    std::lock_guard lock(mutex_);
    if (finite) {
      buffers_.Erase(input.address());
    } else if (!buffers_.Find(input.address())) {
      buffers_.Put(input.address(), {input.Scan()});
    }
  }
  return suspect;
}

FlowTracker::Inputs FlowTracker::DescribeInputs(const Call& call, const Node& node,
                                                const CallKey& key) {
  Inputs inputs;
  for (int slot = 0; slot < SlotCount(call, node, Role::kInput); ++slot) {
    const KernelTensor input(call, node, Role::kInput, slot);
    const bool shown = slot < static_cast<int>(kInputsKept);
    if (!input.exists() || (!shown && input.unread() == kRead && input.LooksFinite())) continue;
    TensorRecord record = input.Describe(key);
    if (record.unread == kOverwritten) {
      std::lock_guard lock(mutex_);
      if (const BadBuffer* before = buffers_.Find(input.address())) {
        record.health = before->health;
        record.unread = kRead;
      }
    }
    const bool bad = IsBad(record.health);
    if (bad) inputs.bad.push_back({input.address(), slot, record.health});
    if (shown || (bad && inputs.bad.size() <= kInputsKept)) inputs.records.push_back(record);
  }
  return inputs;
}

Flow FlowTracker::Start(const Call& call, const CallKey& key, Source source, int slot,
                        const Tensors& tensors, bool nan, double witness) {
  const auto hop = std::make_shared<Hop>(Hop{nullptr, key, tensors});
  const Flow flow = {hop, hop, source, slot, witness, 0, nan, source == Source::kComputed};
  Store(call.request, flow, false);
  return flow;
}

std::vector<Flow> FlowTracker::Inherit(const Call& call, const CallKey& key, const Inputs& inputs,
                                       const Tensors& tensors) {
  std::vector<Flow> flows;
  for (const BadInput& input : inputs.bad) {
    if (const BadBuffer* buffer = buffers_.Match(input.address, input.health, ScopeOf(call))) {
      flows.insert(flows.end(), buffer->flows.begin(), buffer->flows.end());
    } else if (flows.size() < kMostFlows) {
      flows.push_back(Start(call, key, Source::kInput, input.slot, tensors, HasNan(input.health)));
    }
  }
  Prune(flows);
  return flows;
}

// For a kernel that does not compute: whether the output is a tensor that is followed already.
bool FlowTracker::Carry(const Call& call, const Node& node, const BadOutput& output) {
  const Kind kind = node.traits.kind;
  if (kind != Kind::kPasses && kind != Kind::kReads && kind != Kind::kArgument) return false;
  std::lock_guard lock(mutex_);
  return buffers_.Match(output.address, output.record.health, ScopeOf(call)) ||
         (kind == Kind::kPasses && !node.traits.reads_variables);
}

void FlowTracker::After(const Call& call, const Node& node, const CallKey& key,
                        const std::vector<BadOutput>& outputs) {
  if (absl::c_all_of(outputs, [&](auto& output) { return Carry(call, node, output); })) return;
  const Kind kind = node.traits.kind;
  const Inputs inputs = kind == Kind::kConstant ? Inputs{} : DescribeInputs(call, node, key);
  Follow(call, node, key, outputs, inputs);

  const bool nan = absl::c_any_of(outputs, [](auto& each) { return HasNan(each.record.health); });
  const bool nan_came = absl::c_any_of(inputs.bad, [](auto& each) { return HasNan(each.health); });
  if (!CanOverwriteInputs(kind) || !(inputs.bad.empty() || (nan && !nan_came))) return;
  tfndbg_at_birth(call.context);
  std::unique_lock lock(mutex_);
  const bool first = saved_nodes_.insert(&node).second;
  lock.unlock();
  if (first) saved_.SaveBirth(call, node, key);
}

void FlowTracker::Follow(const Call& call, const Node& node, const CallKey& key,
                         const std::vector<BadOutput>& outputs, const Inputs& inputs) {
  const Kind kind = node.traits.kind;
  const auto tensors = std::make_shared<std::vector<TensorRecord>>(inputs.records);
  for (size_t i = 0; i < std::min(outputs.size(), kInputsKept); ++i) {
    tensors->push_back(outputs[i].record);
  }
  const bool nan = absl::c_any_of(outputs, [](auto& each) { return HasNan(each.record.health); });
  const bool nan_came = absl::c_any_of(inputs.bad, [](auto& each) { return HasNan(each.health); });
  const bool computes = kind == Kind::kComputes || kind == Kind::kRisky;
  const double witness = inputs.bad.empty() ? Witness(call, node) : NAN;

  std::lock_guard lock(mutex_);
  std::vector<Flow> flows = Inherit(call, key, inputs, tensors);
  const bool from_pipeline = kind == Kind::kArgument ? !call.request.site : node.traits.in_pipeline;
  if (!flows.empty()) {
    // A NaN that the kernel has dropped is not the cause of its infinities.
    const auto has_nan = [](const Flow& flow) { return flow.nan; };
    if (!nan && !absl::c_all_of(flows, has_nan)) {
      flows.erase(std::remove_if(flows.begin(), flows.end(), has_nan), flows.end());
    }
    for (Flow& flow : flows) {
      flow.used |= computes;
      if (flow.nan || nan_came) continue;
      if (flow.last->key.call != key.call && (++flow.length <= kMostHops || nan)) {
        flow.last = std::make_shared<Hop>(Hop{flow.last, key, nan ? tensors : nullptr});
      }
      flow.nan = nan;
      if (nan) Store(call.request, flow, false);
    }
  } else if (computes || kind == Kind::kMoves) {
    flows = {Start(call, key, Source::kComputed, 0, tensors, nan, witness)};
  } else if (node.traits.unpacks || from_pipeline) {
    flows = Held(from_pipeline, nan);
  }
  if (flows.empty()) flows = {Start(call, key, Source::kFed, 0, tensors, nan)};

  const bool written = absl::c_any_of(outputs, [&](const BadOutput& output) {
    return output.record.role == Role::kVariable ||
           tf::IsRefType(call.kernel->output_type(output.record.slot));
  });
  const bool leaves =
      written || partial_ || (node.eager && !call.nested && !node.only_for_gradient);
  for (const BadOutput& output : outputs) {
    const bool lasts = leaves || node.eager || node.traits.reads_variables;
    buffers_.Put(output.address, {output.record.health, lasts ? 0 : ScopeOf(call), flows});
  }
  if (!leaves) return;
  for (const Flow& flow : flows) Store(call.request, flow, true);
}

void FlowTracker::AfterInputsOnly(const Call& call, const Node& node, const CallKey& key) {
  const bool result = node.traits.kind == Kind::kResult;
  if (!result && !node.traits.stores) return;
  const Inputs inputs = DescribeInputs(call, node, key);
  if (inputs.bad.empty()) return;
  const auto tensors = std::make_shared<std::vector<TensorRecord>>(inputs.records);
  const bool nan = absl::c_any_of(inputs.bad, [](auto& each) { return HasNan(each.health); });

  std::lock_guard lock(mutex_);
  const std::vector<Flow> flows = Inherit(call, key, inputs, tensors);
  if (!result || !call.request.site) Held(result || node.traits.in_pipeline, nan) = flows;
  if (!result) return;
  buffers_.Put(inputs.bad[0].address, {inputs.bad[0].health, 0, flows});
  if (node.only_for_gradient) return;
  for (const Flow& flow : flows) Store(call.request, flow, true);
}

void FlowTracker::Leave(const Request& request, const void* address, const Health& health) {
  std::lock_guard lock(mutex_);
  if (const BadBuffer* buffer = buffers_.Match(address, health, 0)) {
    for (const Flow& flow : buffer->flows) Store(request, flow, true);
  }
}

void FlowTracker::NoteUnwritten(const KernelTensor& output, const CallKey& key) {
  if (output.LooksFinite()) return;
  const Health health = output.Scan();
  const auto hop = std::make_shared<Hop>(Hop{nullptr, key});
  std::lock_guard lock(mutex_);
  buffers_.Put(output.address(), {health, 0, {{hop, hop, Source::kUnwritten, 0, NAN, 0, true}}});
}

// The first flow of each kind goes to the journal, where a later flood cannot push it out. The rest
// are counted.
void FlowTracker::Store(const Request& request, const Flow& flow, bool left) {
  if (flow.source == Source::kUnwritten) return;
  const uint32_t flags = (flow.nan ? kHasNan : 0) | (flow.used ? kUsed : 0) | (left ? kLeft : 0);
  const uint32_t nan_node = flow.nan ? flow.last->key.node : 0;
  const auto [entry, added] =
      stored_.try_emplace({flow.first->key.node, flow.source, flow.slot, nan_node, flags});
  if (!added) {
    if (entry->second) ++entry->second->count;
    return;
  }
  const uint32_t id = stored_.size();
  for (Hop* hop = flow.last.get(); hop; hop = hop->previous.get()) {
    journal_.Append(RecordType::kHop, HopRecord{0, hop->key, id});
    if (!hop->tensors) continue;
    for (const TensorRecord& tensor : *hop->tensors) journal_.Append(RecordType::kTensor, tensor);
    hop->tensors->clear();
  }
  entry->second = journal_.Append(
      RecordType::kFlow, FlowRecord{0, id, flags, flow.source, static_cast<uint32_t>(flow.slot),
                                    flow.length, 0, 1, flow.witness});
  PostNews(request);
}

}  // namespace tfndbg
