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

// The largest input that is worth copying before each call.
size_t SnapshotLimit(const Node& node, bool first_call) {
  if (first_call) return Snapshots::kArenaBytes;
  return node.traits.kind == Kind::kRisky ? 128 << 10 : 4 << 10;
}

bool Computes(Kind kind) { return kind == Kind::kComputes || kind == Kind::kRisky; }
bool CanOverwriteInputs(Kind kind) { return Computes(kind) || kind == Kind::kMoves; }

bool AnyNan(const std::vector<BadOutput>& outputs) {
  return absl::c_any_of(outputs, [](auto& each) { return HasNan(each.record.health); });
}

template <typename Input>
bool AnyNan(const std::vector<Input>& inputs) {
  return absl::c_any_of(inputs, [](auto& each) { return HasNan(each.health); });
}

Hop HopOf(const Node& node, const CallKey& key, std::vector<PinnedTensor> tensors) {
  return {nullptr, key, std::make_shared<std::vector<PinnedTensor>>(std::move(tensors)),
          node.deferred};
}

// Keeps one flow for each start. Of too many, it prefers computed ones, NaNs, and earlier ones.
void Prune(std::vector<Flow>& flows) {
  const auto rank = [](const Flow& flow) {
    return std::tuple(flow.source != Source::kComputed, !flow.nan, flow.first->key.time_ns);
  };
  absl::c_stable_sort(flows, [&](auto& a, auto& b) { return rank(a) < rank(b); });
  // Flows that made a NaN together must still show the same call, or a mask would be blamed alone.
  const auto first_nan = [](const Flow& flow) {
    return std::pair(flow.last->key.time_ns, flow.last->key.call);
  };
  std::vector<Flow> kept;
  for (Flow& flow : flows) {
    const auto same_start = [&](const Flow& other) {
      return other.first->key.node == flow.first->key.node && other.source == flow.source &&
             other.slot == flow.slot;
    };
    const auto twin = absl::c_find_if(kept, same_start);
    if (twin == kept.end()) {
      if (kept.size() < kMostFlows) kept.push_back(flow);
    } else if (flow.nan && first_nan(flow) < first_nan(*twin)) {
      *twin = flow;
    }
  }
  flows = std::move(kept);
}

// A NaN that a kernel has dropped is not the cause of its infinities.
void DropNans(std::vector<Flow>& flows) {
  const auto has_nan = [](const Flow& flow) { return flow.nan; };
  if (absl::c_all_of(flows, has_nan)) return;
  flows.erase(std::remove_if(flows.begin(), flows.end(), has_nan), flows.end());
}

// For ops that Grappler has chained into one kernel: an input value that became a bad one.
double Witness(const Call& call, const Node& node) {
  if (call.kernel->type_string() != "_UnaryOpsComposition") return NAN;
  const int64_t index = KernelTensor(call, node, Role::kOutput, 0).FirstNonFinite();
  return KernelTensor(call, node, Role::kInput, 0).At(index);
}

}  // namespace

bool FlowTracker::Before(const Call& call, const Node& node, bool first_call) {
  const bool copies = call.snapshots && CanOverwriteInputs(node.traits.kind);
  if (!copies && !buffers_.any()) return false;
  bool suspect = false;
  for (int slot = 0; slot < SlotCount(call, node, Role::kInput); ++slot) {
    KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (!input.exists()) continue;
    input.OpenVariant();
    if (!input.has_floats() && !input.is_open_variant()) continue;
    if (copies && input.TotalBytes() <= SnapshotLimit(node, first_call)) {
      call.snapshots->Take(slot, input.bytes());
    }
    const bool listed = MayBeBad(input.buffer());
    const bool never_scanned =
        input.is_open_variant() || (copies && (filtered_ || node.arguments_unseen));
    if (!listed && !never_scanned) continue;
    const bool finite = input.LooksFinite();
    suspect |= !finite;
    if (finite && !listed) continue;
    // Bring the entry up to date, since it is all that remains of an input that is overwritten.
    std::lock_guard lock(mutex_);
    BadBuffer* known = buffers_.Find(input.buffer());
    if (known && (finite || input.is_open_variant())) {
      // A variant can have changed in place, so its flows are taken from its elements.
      StopAwaitingUse(call.request, *known, !finite);
      buffers_.Erase(input.buffer());
      known = nullptr;
    }
    if (!finite && !known)
      buffers_.Put(input.buffer(), {.health = input.Scan(), .first_bad = input.FirstNonFinite()});
  }
  return suspect;
}

void FlowTracker::NoteUse(const Call& call, const Node& node) {
  // Taking the gradient of a bad loss does not mask that loss.
  if (!node.traits.uses_values || (node.eager && node.only_for_gradient)) return;
  for (int slot = 0; slot < SlotCount(call, node, Role::kInput); ++slot) {
    const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (!input.exists() || !input.has_floats() || !buffers_.MayHold(input.buffer())) continue;
    std::lock_guard lock(mutex_);
    if (BadBuffer* buffer = buffers_.Find(input.buffer()))
      StopAwaitingUse(call.request, *buffer, true);
  }
}

FlowTracker::Inputs FlowTracker::DescribeInputs(const Call& call, const Node& node,
                                                const CallKey& key) {
  Inputs inputs;
  for (int slot = 0; slot < SlotCount(call, node, Role::kInput); ++slot) {
    KernelTensor input(call, node, Role::kInput, slot);
    if (!input.exists()) continue;
    input.OpenVariant();
    const bool shown = slot < static_cast<int>(kInputsKept);
    if (!shown && input.unread() == kRead && input.LooksFinite()) continue;
    TensorRecord record = input.Describe(key);
    int64_t first_bad = IsBad(record.health) ? input.FirstNonFinite() : -1;
    if (record.unread == kOverwritten) {
      std::lock_guard lock(mutex_);
      if (const BadBuffer* before = buffers_.Find(input.buffer())) {
        record.health = before->health;
        record.unread = kRead;
        first_bad = before->first_bad;
      }
    }
    const bool bad = IsBad(record.health);
    if (bad) {
      auto elements = input.is_open_variant() ? std::optional(input.BadElements()) : std::nullopt;
      std::lock_guard lock(mutex_);
      inputs.bad.push_back({input.buffer(), slot, record.health, std::move(elements),
                            UnseenDevice(call, node, input.buffer())});
    }
    if (shown || (bad && inputs.bad.size() <= kInputsKept))
      inputs.records.push_back({record, first_bad});
  }
  return inputs;
}

Flow FlowTracker::Start(const Call& call, const Hop& here, Source source, int slot, bool nan,
                        double witness, const std::string& unseen_device) {
  const auto hop = std::make_shared<Hop>(here);
  hop->unseen_device = unseen_device;
  if (source == Source::kComputed) hop->file = files_.OfKernel(call);
  const Flow flow = {hop, hop, source, slot, witness, 0, nan, source == Source::kComputed};
  log_.Store(call.request, flow);
  return flow;
}

// For an infinity that has come one kernel further, and may have become a NaN there.
void FlowTracker::Extend(const Call& call, const Hop& here, Flow& flow, bool nan) {
  if (flow.last->key.call != here.key.call && (++flow.length <= kMostHops || nan)) {
    const auto hop = std::make_shared<Hop>(nan ? here : Hop{nullptr, here.key});
    hop->previous = std::exchange(flow.last, hop);
  }
  flow.nan = nan;
  if (nan) log_.Store(call.request, flow);
}

std::vector<Flow> FlowTracker::OfElements(const Call& call, const std::vector<BadElement>& elements,
                                          bool nan) {
  std::vector<Flow> flows;
  bool all_known = true;
  for (const auto& [id, health] : elements) {
    const BadBuffer* known = buffers_.Match(id, health, call.origin.scope);
    if (known) flows.insert(flows.end(), known->flows.begin(), known->flows.end());
    all_known &= known != nullptr;
  }
  if (!all_known || flows.empty()) absl::c_copy(LastStored(false, nan), std::back_inserter(flows));
  if (!nan) DropNans(flows);
  Prune(flows);
  return flows;
}

void FlowTracker::PutElements(const Call& call, const Node& node, int slot,
                              const std::vector<Flow>& flows) {
  // With an entry, an element that an eager op takes out would count as merely passed on. Then
  // nothing would report it if the program never used it.
  if (node.eager) return;
  // Which elements are new is not known, so those that the list had keep their flows too.
  const bool adds = node.traits.copies_elements && call.kernel->input_type(0) == tf::DT_VARIANT;
  for (const auto& [id, health] : KernelTensor(call, node, Role::kOutput, slot).BadElements()) {
    BadBuffer element = {health, call.origin.scope, flows};
    if (const BadBuffer* old = adds ? buffers_.Match(id, health, call.origin.scope) : nullptr) {
      absl::c_copy(old->flows, std::back_inserter(element.flows));
      Prune(element.flows);
    }
    if (!HasNan(health)) DropNans(element.flows);
    Put(id, std::move(element));
  }
}

std::vector<Flow> FlowTracker::Inherit(const Call& call, const Hop& here, const Inputs& inputs) {
  std::vector<Flow> flows;
  for (const BadInput& input : inputs.bad) {
    const bool nan = HasNan(input.health);
    const size_t before = flows.size();
    if (const BadBuffer* buffer = buffers_.Match(input.buffer, input.health, call.origin.scope)) {
      absl::c_copy(buffer->flows, std::back_inserter(flows));
    } else if (input.elements) {
      absl::c_move(OfElements(call, *input.elements, nan), std::back_inserter(flows));
    }
    if (flows.size() == before && before < kMostFlows) {
      flows.push_back(Start(call, here, Source::kInput, input.slot, nan, NAN, input.unseen_device));
      if (const tf::ResourceHandle* handle = InputResource(call, input.slot)) {
        log_.StoreVariable(flows.back(), here.key, VariableName(*handle));
      }
    }
  }
  Prune(flows);
  return flows;
}

// Whether a kernel that does not compute has only handed on a tensor that is followed already.
bool FlowTracker::IsPassedOn(const Call& call, const Node& node, const BadOutput& output) {
  const Kind kind = node.traits.kind;
  if (kind != Kind::kPasses && kind != Kind::kReads && kind != Kind::kArgument) return false;
  // Its output is a new copy, so an entry at that address is left from a freed tensor.
  if (node.traits.copies_elements) return false;
  std::lock_guard lock(mutex_);
  return buffers_.Match(output.buffer, output.record.health, call.origin.scope) ||
         (kind == Kind::kPasses && !node.traits.reads_variables);
}

Provenance FlowTracker::After(const Call& call, Node& node, const CallKey& key,
                              const std::vector<BadOutput>& outputs) {
  if (absl::c_all_of(outputs, [&](auto& each) { return IsPassedOn(call, node, each); })) return {};
  const Kind kind = node.traits.kind;
  const Inputs inputs = kind == Kind::kConstant ? Inputs{} : DescribeInputs(call, node, key);
  Provenance provenance = {!inputs.bad.empty()};
  provenance.born_earlier = Follow(call, node, key, outputs, inputs);
  provenance.born_here =
      CanOverwriteInputs(kind) && (inputs.bad.empty() || (AnyNan(outputs) && !AnyNan(inputs.bad)));
  if (!provenance.born_here) return provenance;
  tfndbg_at_birth(call.context);
  // A compiled kernel is saved as a step.
  if (!node.traits.is_xla && !__atomic_exchange_n(&node.had_birth, true, __ATOMIC_RELAXED))
    saved_.SaveBirth(call, node, key);
  return provenance;
}

bool FlowTracker::Follow(const Call& call, const Node& node, const CallKey& key,
                         const std::vector<BadOutput>& outputs, const Inputs& inputs) {
  const Kind kind = node.traits.kind;
  const Hop here = HopOf(node, key, inputs.records);
  for (size_t i = 0; i < std::min(outputs.size(), kInputsKept); ++i) {
    here.tensors->push_back({outputs[i].record, outputs[i].first_bad});
  }
  const bool nan = AnyNan(outputs);
  const double witness = inputs.bad.empty() ? Witness(call, node) : NAN;

  std::lock_guard lock(mutex_);
  std::vector<Flow> flows = Inherit(call, here, inputs);
  const bool born_earlier = absl::c_any_of(flows, [&](const Flow& flow) {
    return (flow.source == Source::kComputed || !flow.first->unseen_device.empty()) &&
           flow.first->key.call != key.call;
  });
  const bool from_pipeline = kind == Kind::kArgument ? !call.request.site : node.traits.in_pipeline;
  if (!flows.empty()) {
    if (!nan) DropNans(flows);
    for (Flow& flow : flows) {
      flow.used |= Computes(kind);
      if (!flow.nan && !AnyNan(inputs.bad)) Extend(call, here, flow, nan);
    }
  } else if (CanOverwriteInputs(kind)) {
    flows = {Start(call, here, Source::kComputed, 0, nan, witness)};
  } else if (node.traits.copies_elements) {
    flows = OfElements(call, KernelTensor(call, node, Role::kInput, 0).BadElements(), nan);
  } else if (node.traits.unpacks || from_pipeline) {
    flows = LastStored(from_pipeline, nan);
  }
  if (flows.empty()) {
    flows = {
        Start(call, here, Source::kFed, 0, nan, NAN, UnseenDevice(call, node, outputs[0].buffer))};
  }

  const bool leaves = filtered_ || absl::c_any_of(outputs, [&](const BadOutput& output) {
                        return output.record.role == Role::kVariable ||
                               tf::IsRefType(call.kernel->output_type(output.record.slot));
                      });
  const bool outlives_call = leaves || node.eager || node.traits.reads_variables;
  const bool goes_to_python = node.eager && !call.nested && !node.only_for_gradient;
  for (const BadOutput& output : outputs) {
    BadBuffer buffer = {output.record.health, outlives_call ? 0 : call.origin.scope, flows};
    buffer.first_bad = output.first_bad;
    if (output.record.role == Role::kVariable) {
      const tf::ResourceHandle* handle = InputResource(call, output.record.slot);
      for (size_t i = 0; handle && i < flows.size(); ++i) {
        log_.StoreVariable(flows[i], key, VariableName(*handle));
      }
    }
    if (output.record.dtype == tf::DT_VARIANT) {
      LastStored(false, HasNan(buffer.health)) = flows;
      // A variable or a ref would have to be locked, which must precede our mutex.
      if (!leaves) PutElements(call, node, output.record.slot, flows);
    } else if (goes_to_python && !leaves) {
      AwaitUse(call.request, buffer);
    }
    Put(output.buffer, std::move(buffer));
  }
  if (leaves) {
    for (const Flow& flow : flows) log_.Store(call.request, flow, kLeft);
  }
  return born_earlier;
}

void FlowTracker::AfterInputsOnly(const Call& call, const Node& node, const CallKey& key) {
  const bool result = node.traits.kind == Kind::kResult;
  if (!result && !node.traits.stores && !node.traits.makes_integers) return;
  const Inputs inputs = DescribeInputs(call, node, key);
  if (inputs.bad.empty()) return;

  std::lock_guard lock(mutex_);
  const std::vector<Flow> flows = Inherit(call, HopOf(node, key, inputs.records), inputs);
  if (node.traits.makes_integers) {
    last_cast_.emplace(inputs.records[0], flows[0]);
    return;
  }
  if (node.traits.copies_elements) PutElements(call, node, 0, flows);
  if (!result || !call.request.site) {
    LastStored(result || node.traits.in_pipeline, AnyNan(inputs.bad)) = flows;
  }
  for (const BadInput& input : inputs.bad) {
    // tf.data rebuilds a pipeline from the tensors that it holds, in an executor of its own.
    BadBuffer* stored = node.traits.in_pipeline
                            ? buffers_.Match(input.buffer, input.health, call.origin.scope)
                            : nullptr;
    if (stored) stored->scope = 0;
  }
  if (!result) return;
  Put(inputs.bad[0].buffer, {inputs.bad[0].health, 0, flows});
  if (node.only_for_gradient) return;
  for (const Flow& flow : flows) log_.Store(call.request, flow, kLeft);
}

FailedInputs FlowTracker::AfterFailure(const Call& call, const Node& node, const CallKey& key) {
  const Inputs inputs = DescribeInputs(call, node, key);
  FailedInputs failed = {inputs.records};
  std::lock_guard lock(mutex_);
  if (!inputs.bad.empty()) {
    failed.start = StartOf(Inherit(call, HopOf(node, key, inputs.records), inputs)[0]);
  } else if (last_cast_) {
    const auto& [tensor, flow] = *last_cast_;
    const CallKey& cast = tensor.record.key;
    if (cast.function != key.function || cast.step != key.step) return failed;
    failed.tensors.push_back(tensor);
    failed.start = StartOf(flow);
    failed.cast = cast.call;
  }
  return failed;
}

void FlowTracker::Put(BufferId id, BadBuffer buffer) {
  if (BadBuffer* replaced = buffers_.Find(id)) {
    StopAwaitingUse({}, *replaced, false);
    // A copy that is a function's argument gets a new entry in each call.
    if (!buffer.copied_from) buffer.copied_from = replaced->copied_from;
  }
  buffers_.Put(id, std::move(buffer));
}

// The count is in the journal, so an unused value is an error however the process ends.
void FlowTracker::AwaitUse(const Request& request, BadBuffer& buffer) {
  if (buffer.unused && !buffer.unused->empty()) return;
  buffer.unused = std::make_shared<std::vector<FlowRecord*>>();
  for (const Flow& flow : buffer.flows) {
    if (FlowRecord* record = log_.Store(request, flow, kUnused)) buffer.unused->push_back(record);
  }
}

void FlowTracker::StopAwaitingUse(const Request& request, BadBuffer& buffer, bool used) {
  const auto unused = std::exchange(buffer.unused, nullptr);
  // A copy on another device may yet be used.
  if (!unused || unused->empty() || (!used && unused.use_count() > 1)) return;
  // Stored anew, since the record that counted it may show an earlier call, which was masked.
  for (const Flow& flow : buffer.flows) {
    if (!used) log_.Store(request, flow, kLeft);
  }
  for (FlowRecord* record : std::exchange(*unused, {})) --record->count;
}

void FlowTracker::HandOver(const Request& request, BufferId id, const Health& health,
                           Handover how) {
  std::lock_guard lock(mutex_);
  BadBuffer* buffer = buffers_.Match(id, health, 0);
  if (!buffer) return;
  if (how == Handover::kAsGradient) return AwaitUse(request, *buffer);
  for (const Flow& flow : buffer->flows) log_.Store(request, flow, kLeft);
  StopAwaitingUse(request, *buffer, true);
}

void FlowTracker::NoteUnwritten(const KernelTensor& output, const CallKey& key) {
  if (output.LooksFinite()) return;
  const Health health = output.Scan();
  const auto hop = std::make_shared<Hop>(Hop{nullptr, key});
  std::lock_guard lock(mutex_);
  Put(output.buffer(), {health, 0, {{hop, hop, Source::kUnwritten, 0, NAN, 0, true}}});
}

void FlowTracker::Finish() {
  std::lock_guard lock(mutex_);
  buffers_.ForEach([&](BadBuffer& buffer) { StopAwaitingUse({}, buffer, false); });
}

}  // namespace tfndbg
