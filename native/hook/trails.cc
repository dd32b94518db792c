#include "native/hook/trails.h"

#include <algorithm>

#include "absl/algorithm/container.h"
#include "native/hook/debugger.h"

namespace tfndbg {
namespace {

constexpr size_t kMostTrails = 8;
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

// Keeps one trail for each start, and of too many, the earliest that a kernel computed.
void Prune(std::vector<Trail>& trails) {
  const auto rank = [](const Trail& trail) {
    return std::tuple(trail.source != Source::kComputed, !trail.nan, trail.first->key.time_ns);
  };
  absl::c_stable_sort(trails, [&](auto& a, auto& b) { return rank(a) < rank(b); });
  std::vector<Trail> kept;
  for (Trail& trail : trails) {
    const auto same_start = [&](const Trail& other) {
      return other.first->key.node == trail.first->key.node && other.source == trail.source &&
             other.slot == trail.slot;
    };
    if (kept.size() < kMostTrails && absl::c_none_of(kept, same_start)) kept.push_back(trail);
  }
  trails = std::move(kept);
}

// For ops that Grappler has chained into one: an input value from which a bad one came.
double Witness(const Call& call, const Node& node) {
  if (call.kernel->type_string() != "_UnaryOpsComposition") return NAN;
  const int64_t index = KernelTensor(call, node, Role::kOutput, 0).FirstNonFinite();
  return KernelTensor(call, node, Role::kInput, 0).At(index);
}

}  // namespace

bool Trails::Before(const Call& call, const Node& node, bool first_call) {
  const bool copies = call.snapshots && CanOverwriteInputs(node.traits.kind);
  // No kernel has scanned what such a one is given.
  const bool unvouched = copies && (partial_ || node.arguments_unseen);
  if (!copies && !buffers_.any()) return false;
  bool suspect = false;
  for (int slot = 0; slot < call.context->num_inputs(); ++slot) {
    const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (!input.exists() || !input.has_floats()) continue;
    const auto bytes = input.tensor().tensor_data();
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

Trails::Inputs Trails::DescribeInputs(const Call& call, const Node& node, const CallKey& key) {
  Inputs inputs;
  for (int slot = 0; slot < call.context->num_inputs(); ++slot) {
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

Trail Trails::Start(const Call& call, const CallKey& key, Source source, int slot,
                    const Tensors& tensors, bool nan, double witness) {
  const auto hop = std::make_shared<Hop>(Hop{nullptr, key, tensors});
  const Trail trail = {hop, hop, source, slot, witness, 0, nan, source == Source::kComputed};
  Store(call.request, trail, false);
  return trail;
}

std::vector<Trail> Trails::Inherit(const Call& call, const CallKey& key, const Inputs& inputs,
                                   const Tensors& tensors) {
  std::vector<Trail> trails;
  for (const BadInput& input : inputs.bad) {
    if (const BadBuffer* buffer = buffers_.Match(input.address, input.health, ScopeOf(call))) {
      trails.insert(trails.end(), buffer->trails.begin(), buffer->trails.end());
    } else if (trails.size() < kMostTrails) {
      trails.push_back(Start(call, key, Source::kInput, input.slot, tensors, HasNan(input.health)));
    }
  }
  Prune(trails);
  return trails;
}

// For a kernel that does not compute: whether the output is a tensor that is followed already.
bool Trails::Carry(const Call& call, const Node& node, const BadOutput& output) {
  const Kind kind = node.traits.kind;
  if (kind != Kind::kPasses && kind != Kind::kReads && kind != Kind::kArgument) return false;
  std::lock_guard lock(mutex_);
  return buffers_.Match(output.address, output.record.health, ScopeOf(call)) ||
         (kind == Kind::kPasses && !node.traits.reads_variables);
}

void Trails::After(const Call& call, const Node& node, const CallKey& key,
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

void Trails::Follow(const Call& call, const Node& node, const CallKey& key,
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
  std::vector<Trail> trails = Inherit(call, key, inputs, tensors);
  const bool from_pipeline = kind == Kind::kArgument ? !call.request.site : node.traits.in_pipeline;
  if (!trails.empty()) {
    // A NaN that the kernel has dropped is not the cause of its infinities.
    const auto has_nan = [](const Trail& trail) { return trail.nan; };
    if (!nan && !absl::c_all_of(trails, has_nan)) {
      trails.erase(std::remove_if(trails.begin(), trails.end(), has_nan), trails.end());
    }
    for (Trail& trail : trails) {
      trail.used |= computes;
      if (trail.nan || nan_came) continue;
      if (trail.last->key.call != key.call && (++trail.length <= kMostHops || nan)) {
        trail.last = std::make_shared<Hop>(Hop{trail.last, key, nan ? tensors : nullptr});
      }
      trail.nan = nan;
      if (nan) Store(call.request, trail, false);
    }
  } else if (computes || kind == Kind::kMoves) {
    trails = {Start(call, key, Source::kComputed, 0, tensors, nan, witness)};
  } else if (node.traits.unpacks || from_pipeline) {
    trails = Held(from_pipeline, nan);
  }
  if (trails.empty()) trails = {Start(call, key, Source::kFed, 0, tensors, nan)};

  const bool written = absl::c_any_of(outputs, [&](const BadOutput& output) {
    return output.record.role == Role::kVariable ||
           tf::IsRefType(call.kernel->output_type(output.record.slot));
  });
  const bool leaves =
      written || partial_ || (node.eager && !call.nested && !node.only_for_gradient);
  for (const BadOutput& output : outputs) {
    const bool lasts = leaves || node.eager || node.traits.reads_variables;
    buffers_.Put(output.address, {output.record.health, lasts ? 0 : ScopeOf(call), trails});
  }
  if (!leaves) return;
  for (const Trail& trail : trails) Store(call.request, trail, true);
}

void Trails::AfterInputsOnly(const Call& call, const Node& node, const CallKey& key) {
  const bool result = node.traits.kind == Kind::kResult;
  if (!result && !node.traits.stores) return;
  const Inputs inputs = DescribeInputs(call, node, key);
  if (inputs.bad.empty()) return;
  const auto tensors = std::make_shared<std::vector<TensorRecord>>(inputs.records);
  const bool nan = absl::c_any_of(inputs.bad, [](auto& each) { return HasNan(each.health); });

  std::lock_guard lock(mutex_);
  const std::vector<Trail> trails = Inherit(call, key, inputs, tensors);
  if (!result || !call.request.site) Held(result || node.traits.in_pipeline, nan) = trails;
  if (!result) return;
  buffers_.Put(inputs.bad[0].address, {inputs.bad[0].health, 0, trails});
  if (node.only_for_gradient) return;
  for (const Trail& trail : trails) Store(call.request, trail, true);
}

void Trails::Leave(const Request& request, const void* address, const Health& health) {
  std::lock_guard lock(mutex_);
  if (const BadBuffer* buffer = buffers_.Match(address, health, 0)) {
    for (const Trail& trail : buffer->trails) Store(request, trail, true);
  }
}

void Trails::NoteUnwritten(const KernelTensor& output, const CallKey& key) {
  if (output.LooksFinite()) return;
  const Health health = output.Scan();
  const auto hop = std::make_shared<Hop>(Hop{nullptr, key});
  std::lock_guard lock(mutex_);
  buffers_.Put(output.address(), {health, 0, {{hop, hop, Source::kUnwritten, 0, NAN, 0, true}}});
}

// The first trail of each kind goes to the table, where a later flood cannot push it out. The rest
// are counted.
void Trails::Store(const Request& request, const Trail& trail, bool left) {
  if (trail.source == Source::kUnwritten) return;
  const uint32_t flags = (trail.nan ? kHasNan : 0) | (trail.used ? kUsed : 0) | (left ? kLeft : 0);
  const uint32_t nan_node = trail.nan ? trail.last->key.node : 0;
  const auto [entry, added] =
      stored_.try_emplace({trail.first->key.node, trail.source, trail.slot, nan_node, flags});
  if (!added) {
    if (entry->second) ++entry->second->count;
    return;
  }
  const uint32_t id = stored_.size();
  for (Hop* hop = trail.last.get(); hop; hop = hop->previous.get()) {
    table_.Append(RecordType::kHop, HopRecord{0, hop->key, id});
    if (!hop->tensors) continue;
    for (const TensorRecord& tensor : *hop->tensors) table_.Append(RecordType::kTensor, tensor);
    hop->tensors->clear();
  }
  entry->second = table_.Append(
      RecordType::kTrail, TrailRecord{0, id, flags, trail.source, static_cast<uint32_t>(trail.slot),
                                      trail.length, 0, 1, trail.witness});
  PostNews(request);
}

}  // namespace tfndbg
