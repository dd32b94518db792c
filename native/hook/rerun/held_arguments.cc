#include "native/hook/rerun/held_arguments.h"

#include "tensorflow/core/common_runtime/eager/tensor_handle.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tfndbg {
namespace {

// As LookupResource does it for a kernel. Empty for any other resource.
std::optional<tf::Tensor> VariableValue(const tf::ResourceHandle& handle, tf::Device* device) {
  tf::Var* variable = nullptr;
  if (handle.IsRefCounting()) {
    variable = handle.GetResource<tf::Var>().value_or(nullptr);
    if (variable) variable->Ref();
  } else if (device && handle.ValidateType<tf::Var>().ok()) {
    device->resource_manager()->Lookup(handle.container(), handle.name(), &variable).IgnoreError();
  }
  if (!variable) return std::nullopt;
  const tf::core::ScopedUnref unref(variable);
  tf::tf_shared_lock lock(*variable->mu());
  return *variable->tensor();
}

// Half of the memory that the job has never used. An allocator that keeps no count sets no limit.
size_t SpareMemory(tf::Device& device) {
  const auto stats = device.GetAllocator({})->GetStats();
  if (device.device_type() == tf::DEVICE_CPU || !stats || !stats->bytes_limit) return SIZE_MAX;
  return std::max<int64_t>(*stats->bytes_limit - stats->peak_bytes_in_use, 0) / 2;
}

}  // namespace

ResourceSlots HoldArguments(const tf::ImmediateExecutionOperation& call, bool first_call,
                            HeldStep& step) {
  ResourceSlots resources;
  std::map<tf::Device*, size_t> variable_bytes;
  const auto inputs = call.GetInputs();
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (inputs[slot]->getKind() != tf::AbstractTensorHandle::kEager) continue;
    const auto& handle = *static_cast<const tf::TensorHandle*>(inputs[slot]);
    const tf::Tensor* tensor;
    if (handle.Type() != tf::TensorHandle::LOCAL || !handle.IsReady() ||
        !handle.Tensor(&tensor).ok()) {
      continue;
    }
    if (tensor->dtype() != tf::DT_RESOURCE || tensor->NumElements() != 1) {
      step.AddInput(slot, {*tensor, handle.device()});
      continue;
    }
    const auto& resource = *static_cast<const tf::ResourceHandle*>(tensor->data());
    resources[ResourceName(resource)] = slot;
    const std::optional<tf::Tensor> value = VariableValue(resource, handle.resource_device());
    if (!value || !value->IsInitialized()) continue;
    HeldTensor held = {*value, handle.resource_device()};
    if (first_call && !step.abandoned() && !held.MoveToHost()) step.Abandon("not written");
    if (held.device) variable_bytes[held.device] += value->TotalBytes();
    step.AddInput(slot, std::move(held));
  }
  for (const auto& [device, bytes] : variable_bytes) {
    if (bytes > SpareMemory(*device)) step.Abandon("no device memory");
  }
  return resources;
}

}  // namespace tfndbg
