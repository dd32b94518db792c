#include "native/hook/tensors.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "native/abi/element.h"
#include "tensorflow/core/framework/resource_mgr.h"

namespace tfndbg {
namespace {

const Scanner& widest = *SupportedScanners()[0];
const Scanner& narrower = *SupportedScanners()[std::string_view(widest.name) == "avx512"];

// On some CPUs, AVX-512 slows the whole core for a while, which a small tensor does not repay.
const Scanner& ScannerFor(int64_t count) { return count < (16 << 10) ? narrower : widest; }

bool OverlapsAnOutput(const tf::Tensor& input, const tf::OpKernelContext& context) {
  const auto bytes = input.tensor_data();
  return std::any_of(context.outputs_.begin(), context.outputs_.end(), [&](const auto& output) {
    if (!output.tensor || !output.tensor->IsInitialized() ||
        !tf::DataTypeCanUseMemcpy(output.tensor->dtype())) {
      return false;
    }
    const auto other = output.tensor->tensor_data();
    return other.begin() < bytes.end() && bytes.begin() < other.end();
  });
}

}  // namespace

KernelTensor::KernelTensor(const Call& call, const Node& node, Role role, int slot, When when)
    : call_(call), node_(node), role_(role), slot_(slot) {
  const tf::TensorValue& value =
      role == Role::kOutput ? call.context->outputs_[slot] : call.context->params_->inputs[slot];
  tensor_ = value.tensor;
  if (!tensor_) return;
  if (value.is_ref()) lock_.emplace(*value.mutex_if_ref);
  if (role == Role::kVariable || (role == Role::kInput && node.traits.reads_variables)) {
    FindVariable();
    if (role == Role::kVariable && !variable_) tensor_ = nullptr;
  }
  if (tensor_) unread_ = WhyUnread(when);
}

void KernelTensor::FindVariable() {
  if (!node_.on_cpu || lock_ || tensor_->dtype() != tf::DT_RESOURCE ||
      tensor_->NumElements() != 1) {
    return;
  }
  const auto& handle = *static_cast<const tf::ResourceHandle*>(tensor_->data());
  if (!tf::LookupResource(call_.context, handle, &variable_).ok()) return;
  lock_.emplace(*variable_->mu());
  tensor_ = variable_->tensor();
}

Unread KernelTensor::WhyUnread(When when) {
  const tf::DataType dtype = tensor_->dtype();
  if (dtype == tf::DT_STRING || dtype == tf::DT_RESOURCE || dtype == tf::DT_VARIANT) {
    return kNotNumbers;
  }
  // Function calls on an accelerator may claim host memory for what is not there, so such a
  // device's tensors are all left alone.
  if (!node_.on_cpu) return kAcceleratorMemory;
  if (!tensor_->IsInitialized()) return kUninitialized;
  if (tensor_->buf_ && tensor_->GetMemoryType() == tf::AllocatorMemoryType::kDevice) {
    return kAcceleratorMemory;
  }
  const std::optional<Element> element = ElementOf(dtype);
  if (!element) return kUnknownDtype;
  element_ = *element;
  if (role_ == Role::kInput && when == When::kAfterKernel && WasOverwritten()) {
    data_ = static_cast<const char*>(call_.snapshots ? call_.snapshots->Find(slot_) : nullptr);
    return data_ ? kRead : kOverwritten;
  }
  data_ = static_cast<const char*>(tensor_->data());
  const bool unwritten = role_ == Role::kOutput && slot_ >= node_.traits.first_unwritten_output;
  return unwritten ? kUninitialized : kRead;
}

bool KernelTensor::WasOverwritten() const {
  if (variable_) return node_.traits.writes_variables;
  if (node_.traits.kind == Kind::kPasses || !OverlapsAnOutput(*tensor_, *call_.context)) {
    return false;
  }
  // A kernel takes over only a buffer that nobody else holds. With more holders than this input and
  // the output, it has shared the buffer, as a slice does.
  return lock_ || tensor_->buf_->root_buffer()->ref_.load(std::memory_order_relaxed) <= 2;
}

bool KernelTensor::has_contents() const {
  return unread_ == kRead || unread_ == kUnknownDtype ||
         (tensor_->dtype() == tf::DT_STRING && node_.on_cpu && tensor_->IsInitialized());
}

bool KernelTensor::AllFinite(int64_t start, int64_t count) const {
  const size_t offset = start ? start * tf::DataTypeSize(tensor_->dtype()) : 0;
  return ScannerFor(count).all_finite(element_, data_ + offset, count);
}

// An embedding can be far larger than what one step writes to it.
template <typename Index>
bool KernelTensor::RowsLookFinite(const tf::Tensor& indices) const {
  const bool nd = absl::StrContains(call_.kernel->type_string(), "ScatterNd") && indices.dims() > 1;
  const int64_t stride = nd ? indices.dim_size(indices.dims() - 1) : 1;
  const int64_t rows = tensor_->dims() ? tensor_->dim_size(0) : 0;
  if (stride == 0 || indices.NumElements() >= rows * stride) {
    return AllFinite(0, tensor_->NumElements());
  }
  const int64_t width = tensor_->NumElements() / rows;
  for (int64_t i = 0; i < indices.NumElements(); i += stride) {
    const int64_t row = static_cast<const Index*>(indices.data())[i];
    if (row >= 0 && row < rows && !AllFinite(row * width, width)) return false;
  }
  return true;
}

bool KernelTensor::LooksFinite() const {
  if (!has_floats()) return true;
  if (role_ == Role::kVariable && node_.traits.indices_slot >= 0) {
    const tf::Tensor& indices = *call_.context->params_->inputs[node_.traits.indices_slot].tensor;
    if (indices.dtype() == tf::DT_INT32) return RowsLookFinite<int32_t>(indices);
    if (indices.dtype() == tf::DT_INT64) return RowsLookFinite<int64_t>(indices);
  }
  return AllFinite(0, tensor_->NumElements());
}

Health KernelTensor::Scan() const {
  return ScannerFor(tensor_->NumElements()).scan(element_, data_, tensor_->NumElements());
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
  if (unread_ == kRead) record.health = Scan();
  return record;
}

int64_t KernelTensor::FirstNonFinite() const {
  int64_t start = 0;
  for (int64_t count = tensor_->NumElements(); count > 1;) {
    const int64_t half = count / 2;
    const bool later = AllFinite(start, half);
    start += later ? half : 0;
    count = later ? count - half : half;
  }
  return start;
}

double KernelTensor::At(int64_t index) const {
  if (!has_floats() || index >= tensor_->NumElements()) return NAN;
  return ScannerFor(1).scan(element_, data_ + index * tf::DataTypeSize(tensor_->dtype()), 1).mean;
}

}  // namespace tfndbg
