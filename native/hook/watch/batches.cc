#include "native/hook/watch/batches.h"

#include "native/hook/watch/tensors.h"

namespace tfndbg {

void Batches::Hold(const Call& call, const Node& node, const CallKey& key) {
  // Only a kernel that Python is waiting for is sure to end before its step does.
  if (!key.function || !call.request.site || !node.on_cpu) return;
  std::vector<tf::Tensor> element;
  for (int slot = 0; slot < SlotCount(call, node, Role::kOutput); ++slot) {
    const KernelTensor output(call, node, Role::kOutput, slot);
    element.push_back(output.exists() && output.has_contents() ? output.tensor() : tf::Tensor());
  }
  std::lock_guard lock(mutex_);
  const auto [held, is_first] = by_step_.try_emplace({key.function, key.step}, std::move(element));
  if (!is_first) held->second.clear();
}

void Batches::Release(const CallKey& step) {
  std::lock_guard lock(mutex_);
  by_step_.erase({step.function, step.step});
}

std::vector<std::string> Batches::Serialized(const CallKey& step) {
  std::lock_guard lock(mutex_);
  std::vector<std::string> protos;
  const auto held = by_step_.find({step.function, step.step});
  if (held == by_step_.end()) return protos;
  for (const tf::Tensor& tensor : held->second) {
    tf::TensorProto proto;
    if (tensor.dtype() == tf::DT_STRING) {
      tensor.AsProtoField(&proto);
    } else if (tensor.NumElements() > 0) {
      tensor.AsProtoTensorContent(&proto);
    }
    protos.push_back(proto.SerializeAsString());
  }
  return protos;
}

}  // namespace tfndbg
