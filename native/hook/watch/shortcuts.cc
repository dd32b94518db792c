#include "native/hook/watch/shortcuts.h"

#include "absl/hash/hash.h"
#include "native/hook/watch/float_flags.h"

namespace tfndbg {
namespace {

// Below this, a scan is as quick as the flags.
constexpr int64_t kFewestValuesForFlags = 1024;
// Code outside any kernel can write to a variable's memory, as through DLPack.
constexpr uint64_t kCallsBetweenScans = 256;

std::atomic<bool> stock_code_changed = false;

const tf::ResourceHandle* InputVariable(const Call& call, int slot) {
  const tf::ResourceHandle* handle = InputResource(call, slot);
  return handle && handle->hash_code() == tf::TypeIndex::Make<tf::Var>().hash_code() ? handle
                                                                                     : nullptr;
}

}  // namespace

void DistrustFlags() { stock_code_changed = true; }

Shortcuts::Shortcuts(const WatchOptions& options)
    : uses_flags_(options.sees_every_write() && !options.guard && FloatFlagsWork()) {
  if (options.shortcuts && options.level == Level::kFull) {
    recent_ = std::make_unique<RecentHealth>();
  }
}

bool Shortcuts::WantsFlags(const Call& call, const Node& node, uint64_t earlier_calls) const {
  if (!node.raises_flags || !uses_flags_ || earlier_calls % kCallsBetweenScans == 0 ||
      !(node.InputsAreScanned() || node.arguments_unseen) ||
      stock_code_changed.load(std::memory_order_relaxed)) {
    return false;
  }
  int64_t largest = 0;
  for (const tf::TensorValue& input : call.context->params_->inputs) {
    if (!input.tensor || input.is_ref()) return false;
    largest = std::max(largest, input->NumElements());
  }
  return largest >= kFewestValuesForFlags;
}

bool Shortcuts::VariablesNeedScan(const Call& call, Node& node, uint64_t earlier_calls) const {
  if (!node.trusts_variables) return earlier_calls == 0;
  // One function can be called with other variables.
  uint64_t seen = unscanned_writes_.load(std::memory_order_relaxed);
  for (int slot = 0; slot < call.context->num_inputs(); ++slot) {
    const tf::ResourceHandle* handle = InputResource(call, slot);
    if (!handle) continue;
    seen = handle->IsRefCounting() ? absl::HashOf(seen, handle->resource().get())
                                   : absl::HashOf(seen, handle->container(), handle->name());
  }
  if (__atomic_load_n(&node.variables_seen, __ATOMIC_RELAXED) == seen) {
    return earlier_calls % kCallsBetweenScans == 0;
  }
  __atomic_store_n(&node.variables_seen, seen, __ATOMIC_RELAXED);
  return true;
}

void Shortcuts::NoteUnscannedUse(const Call& call) {
  for (int slot = 0; slot < call.context->num_inputs(); ++slot) {
    if (InputVariable(call, slot)) ++unscanned_writes_;
  }
}

std::optional<Health> Shortcuts::HealthOfInput(const Call& call, const Node& node,
                                               const tf::Tensor& output) const {
  const auto& inputs = call.context->params_->inputs;
  for (size_t slot = 0; slot < std::min(inputs.size(), node.producers.size()); ++slot) {
    const tf::TensorValue& input = inputs[slot];
    if (!input.tensor || input.is_ref() || input->data() != output.data()) continue;
    return recent_->Find(
        {node.producers[slot], call.context->step_id(), output.data(), output.NumElements()});
  }
  return std::nullopt;
}

TensorRecord Shortcuts::Describe(const Call& call, const Node& node, const KernelTensor& output,
                                 const CallKey& key) {
  const tf::Tensor& tensor = output.tensor();
  // A ref can change before its consumer runs.
  if (!recent_ || !node.name_hash || tensor.NumElements() < RecentHealth::kFewestValues ||
      output.role() != Role::kOutput || output.is_ref() || output.is_open_variant() ||
      output.unread_so_far() != kRead) {
    return output.Describe(key);
  }
  const TensorRecord record = output.Describe(key, HealthOfInput(call, node, tensor));
  recent_->Put(
      {node.name_hash + record.slot, call.context->step_id(), tensor.data(), tensor.NumElements()},
      record.health);
  return record;
}

}  // namespace tfndbg
