#include "native/hook/tensors.h"

#include <algorithm>

#include "native/abi/element.h"

namespace tfndbg {
namespace {

const Scanner& scanner = *SupportedScanners()[0];

bool OverlapsAnOutput(const tf::Tensor& input, const tf::OpKernelContext& context) {
  const auto bytes = input.tensor_data();
  return std::any_of(context.outputs_.begin(), context.outputs_.end(), [&](const auto& output) {
    if (!output.tensor || output.is_ref() || !output.tensor->IsInitialized()) return false;
    const auto other = output.tensor->tensor_data();
    return other.begin() < bytes.end() && bytes.begin() < other.end();
  });
}

}  // namespace

KernelTensor::KernelTensor(const Call& call, const Node& node, Role role, int slot)
    : role_(role), slot_(slot) {
  const tf::TensorValue& value =
      role == Role::kOutput ? call.context->outputs_[slot] : call.context->params_->inputs[slot];
  tensor_ = value.tensor;
  if (!tensor_) return;
  if (value.is_ref()) lock_.emplace(*value.mutex_if_ref);
  unread_ = WhyUnread(call, node);
}

Unread KernelTensor::WhyUnread(const Call& call, const Node& node) {
  const tf::DataType dtype = tensor_->dtype();
  if (dtype == tf::DT_STRING || dtype == tf::DT_RESOURCE || dtype == tf::DT_VARIANT) {
    return kNotNumbers;
  }
  // Function calls on an accelerator may claim host memory for what is not there, so such a
  // device's tensors are all left alone.
  if (!node.on_cpu) return kAcceleratorMemory;
  if (!tensor_->IsInitialized()) return kUninitialized;
  if (role_ == Role::kOutput && slot_ >= node.first_unwritten_output) return kUninitialized;
  if (tensor_->buf_ && tensor_->GetMemoryType() == tf::AllocatorMemoryType::kDevice) {
    return kAcceleratorMemory;
  }
  if (role_ == Role::kInput && OverlapsAnOutput(*tensor_, *call.context)) return kOverwritten;
  const std::optional<Element> element = ElementOf(dtype);
  if (!element) return kUnknownDtype;
  element_ = *element;
  return kRead;
}

bool KernelTensor::LooksFinite() const {
  return unread_ != kRead || scanner.all_finite(element_, tensor_->data(), tensor_->NumElements());
}

TensorRecord KernelTensor::Describe(const CallKey& key) const {
  TensorRecord record = {0,
                         key,
                         static_cast<uint32_t>(slot_),
                         static_cast<uint8_t>(tensor_->dtype()),
                         static_cast<uint8_t>(tensor_->dims()),
                         role_,
                         unread_};
  for (int i = 0; i < std::min<int>(record.rank, kStoredDims); ++i) {
    record.dims[i] = tensor_->dim_size(i);
  }
  if (unread_ == kRead) {
    record.health = scanner.scan(element_, tensor_->data(), tensor_->NumElements());
  }
  return record;
}

}  // namespace tfndbg
