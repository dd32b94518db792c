#include "native/hook/watch/tensors.h"

#include <algorithm>
#include <cmath>

#include "absl/algorithm/container.h"
#include "native/abi/element.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/variant.h"

namespace tfndbg {
namespace {

const Scanner& widest = *SupportedScanners()[0];
// On the first CPUs that had it, AVX-512 slows the whole core for a while. That is not worth it for
// a small tensor. VBMI2 came with the later ones.
const Scanner& for_small_tensors = *SupportedScanners()[std::string_view(widest.name) == "avx512" &&
                                                        !__builtin_cpu_supports("avx512vbmi2")];

const Scanner& ScannerFor(int64_t count) { return count < (16 << 10) ? for_small_tensors : widest; }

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

// Other types of variant may abort when they are encoded.
bool IsKnownToEncode(const tf::Variant& variant) {
  const std::string type = variant.TypeName();
  return type == "tensorflow::TensorList" || type == "tensorflow::CSRSparseMatrix";
}

void Merge(Health& total, const Health& more) {
  const double seen = total.negative + total.zero + total.positive;
  const double added = more.negative + more.zero + more.positive;
  if (seen == 0) {
    total.mean = more.mean, total.variance = more.variance;
  } else if (added > 0) {
    const double share = added / (seen + added), gap = more.mean - total.mean;
    total.variance = (1 - share) * (total.variance + share * gap * gap) + share * more.variance;
    total.mean += share * gap;
  }
  total.min = std::min(total.min, more.min), total.max = std::max(total.max, more.max);
  for (const auto count : {&Health::count, &Health::nan, &Health::neg_inf, &Health::negative,
                           &Health::zero, &Health::positive, &Health::pos_inf}) {
    total.*count += more.*count;
  }
}

TensorRecord RecordOf(const tf::Tensor& tensor, const CallKey& key, Role role, int slot) {
  TensorRecord record = {0,
                         key,
                         static_cast<uint32_t>(slot),
                         static_cast<uint8_t>(tensor.dtype()),
                         static_cast<uint8_t>(tensor.dims()),
                         role};
  for (int i = 0; i < std::min<int>(record.rank, kStoredDims); ++i) {
    record.dims[i] = tensor.dim_size(i);
  }
  return record;
}

}  // namespace

TensorRecord DescribeOnHost(const tf::Tensor& tensor, const CallKey& key, Role role, int slot) {
  TensorRecord record = RecordOf(tensor, key, role, slot);
  const int64_t count = tensor.NumElements();
  record.health = ScannerFor(count).scan(*ElementOf(tensor.dtype()), tensor.data(), count);
  return record;
}

// A handle is in host memory on every device.
const tf::ResourceHandle* InputResource(const Call& call, int slot) {
  const tf::Tensor* input = call.context->params_->inputs[slot].tensor;
  const bool is_handle = call.kernel->input_type(slot) == tf::DT_RESOURCE && input &&
                         input->NumElements() == 1 &&
                         TensorMemory(*call.device).Locate(*input, tf::HOST_MEMORY) == Place::kHost;
  return is_handle ? static_cast<const tf::ResourceHandle*>(input->data()) : nullptr;
}

const tf::tstring* InputString(const Call& call, int slot) {
  const tf::Tensor* input = call.context->params_->inputs[slot].tensor;
  const bool is_string = call.kernel->input_type(slot) == tf::DT_STRING && input &&
                         input->NumElements() == 1 &&
                         TensorMemory(*call.device).Locate(*input, tf::HOST_MEMORY) == Place::kHost;
  return is_string ? static_cast<const tf::tstring*>(input->data()) : nullptr;
}

std::string VariableName(const tf::ResourceHandle& handle) {
  // Var::MakeRefCountingHandleName adds a number to the variable's own name.
  const std::string& name = handle.name();
  return handle.IsRefCounting() ? name.substr(0, name.rfind('/')) : name;
}

int SlotCount(const Call& call, const Node& node, Role role) {
  if (role == Role::kOutput) return call.context->num_outputs();
  return role == Role::kInput || node.traits.writes_variables ? call.context->num_inputs() : 0;
}

size_t InputBytes(const Call& call, int slot) {
  const tf::TensorValue& input = call.context->params_->inputs[slot];
  if (!input.tensor || input.is_ref()) return 0;
  return input->NumElements() * tf::DataTypeSize(input->dtype());
}

KernelTensor::KernelTensor(const Call& call, const Node& node, Role role, int slot, When when)
    : call_(call), node_(node), role_(role), slot_(slot), when_(when) {
  const tf::TensorValue& value =
      role == Role::kOutput ? call.context->outputs_[slot] : call.context->params_->inputs[slot];
  tensor_ = value.tensor;
  if (!tensor_) return;
  if (value.is_ref()) lock_.emplace(*value.mutex_if_ref);
  if (role == Role::kVariable || (role == Role::kInput && node.traits.reads_variables)) {
    FindVariable();
    if (role == Role::kVariable && !variable_) tensor_ = nullptr;
  }
  if (tensor_) unread_ = Read();
}

void KernelTensor::FindVariable() {
  if (call_.held_variables) {
    const HeldVariable& held = (*call_.held_variables)[slot_];
    const auto& value = role_ == Role::kInput && held.before ? held.before : held.after;
    if (!value) return;
    held.variable->Ref();
    variable_.reset(held.variable.get());
    tensor_ = &*value;
    return;
  }
  if (lock_ || tensor_->dtype() != tf::DT_RESOURCE || tensor_->NumElements() != 1 ||
      node_.memory.Locate(*tensor_, tf::HOST_MEMORY) != Place::kHost) {
    return;
  }
  const auto& handle = *static_cast<const tf::ResourceHandle*>(tensor_->data());
  if (!tf::LookupResource(call_.context, handle, &variable_).ok()) return;
  lock_.emplace(*variable_->mu());
  tensor_ = variable_->tensor();
}

Unread KernelTensor::Read() {
  const tf::DataType dtype = tensor_->dtype();
  if (dtype == tf::DT_RESOURCE || dtype == tf::DT_VARIANT) return kNotNumbers;
  const std::optional<Element> element = ElementOf(dtype);
  const Place place = node_.memory.Locate(*tensor_, node_.on_cpu ? std::nullopt : DeclaredMemory());
  const bool reachable =
      place == Place::kHost || (place == Place::kDevice && element && node_.copies_to_host);
  has_contents_ = reachable && tensor_->IsInitialized();
  if (has_contents_) contents_ = static_cast<const char*>(tensor_->data());
  on_device_ = has_contents_ && place == Place::kDevice;
  if (dtype == tf::DT_STRING) return kNotNumbers;
  if (!element) return kUnknownDtype;
  if (!reachable) return kAcceleratorMemory;
  if (!has_contents_) return kUninitialized;
  element_ = *element;
  const bool has_run = when_ == When::kAfterKernel || call_.held_variables;
  if (role_ == Role::kInput && has_run && WasOverwritten()) {
    on_device_ = false;
    contents_ = static_cast<const char*>(call_.snapshots ? call_.snapshots->Find(slot_) : nullptr);
    has_contents_ = contents_;
    return has_contents_ ? kRead : kOverwritten;
  }
  const bool unwritten = role_ == Role::kOutput && slot_ >= node_.traits.first_unwritten_output;
  return unwritten ? kUninitialized : kRead;
}

std::optional<tf::MemoryType> KernelTensor::DeclaredMemory() const {
  if (variable_) return tf::DEVICE_MEMORY;
  // A function call declares memory by dtype, whatever the kernels inside it use.
  if (node_.traits.calls_function) return std::nullopt;
  const tf::OpKernel& kernel = *call_.kernel;
  return (role_ == Role::kOutput ? kernel.output_memory_types()
                                 : kernel.input_memory_types())[slot_];
}

tf::core::RefCountPtr<tf::Var> KernelTensor::ShareVariable() const {
  variable_->Ref();
  return tf::core::RefCountPtr<tf::Var>(variable_.get());
}

bool KernelTensor::CopyFromDevice() const {
  on_device_ = false;
  has_contents_ = DeviceStreams(call_).CopyToHost(*tensor_, copy_.emplace());
  contents_ = has_contents_ ? static_cast<const char*>(copy_->data()) : nullptr;
  if (!has_contents_) unread_ = kAcceleratorMemory;
  return has_contents_;
}

std::vector<tf::Tensor> KernelTensor::Elements() const {
  std::vector<tf::Tensor> elements;
  if (!node_.on_cpu || dtype() != tf::DT_VARIANT) return elements;
  for (int64_t i = 0; tensor_->IsInitialized() && i < tensor_->NumElements(); ++i) {
    const tf::Variant& variant = static_cast<const tf::Variant*>(tensor_->data())[i];
    if (!IsKnownToEncode(variant)) continue;
    tf::VariantTensorData encoded;
    variant.Encode(&encoded);
    for (const tf::Tensor& inner : encoded.tensors()) {
      const bool floats = ElementOf(inner.dtype()).value_or(Element::kBool) <= Element::kComplex128;
      if (floats && inner.IsInitialized()) elements.push_back(inner);
    }
  }
  return elements;
}

std::vector<BadElement> KernelTensor::BadElements() const {
  std::vector<BadElement> bad;
  for (const tf::Tensor& element : Elements()) {
    const Health health = DescribeOnHost(element, {}, role_, slot_).health;
    if (IsBad(health)) bad.push_back({BufferOf(element), health});
  }
  return bad;
}

void KernelTensor::OpenVariant() {
  if (node_.traits.opens_variants) inner_ = Elements();
  if (inner_.empty()) return;
  const auto is_this = [&](const tf::TensorValue& output) {
    return output.tensor && output.tensor->data() == tensor_->data();
  };
  const bool overwritten = role_ == Role::kInput && when_ == When::kAfterKernel &&
                           absl::c_any_of(call_.context->outputs_, is_this);
  unread_ = overwritten ? kOverwritten : kRead;
}

bool KernelTensor::WasOverwritten() const {
  if (call_.held_variables) {
    const HeldVariable& held = (*call_.held_variables)[slot_];
    return held.after && tensor_->data() == held.after->data();
  }
  if (variable_) return node_.traits.writes_variables;
  if (node_.traits.kind == Kind::kPasses || node_.memory.uses_handles() ||
      !OverlapsAnOutput(*tensor_, *call_.context)) {
    return false;
  }
  // TensorFlow lets a kernel overwrite a buffer only if nobody else refers to it. More references
  // than this input and the output mean that the output merely shares it, as a slice does.
  return lock_ || tensor_->buf_->root_buffer()->ref_.load(std::memory_order_relaxed) <= 2;
}

std::string_view KernelTensor::bytes() const {
  Fetch();
  // Tensor::tensor_data aborts on strings.
  const size_t each = dtype() == tf::DT_STRING ? sizeof(tf::tstring) : tf::DataTypeSize(dtype());
  return {contents_, has_contents_ ? tensor_->NumElements() * each : 0};
}

bool KernelTensor::AllFinite(int64_t start, int64_t count) const {
  const size_t offset = start ? start * tf::DataTypeSize(tensor_->dtype()) : 0;
  return ScannerFor(count).all_finite(element_, contents_ + offset, count);
}

// An embedding can be far larger than what one step writes to it.
template <typename Index>
bool KernelTensor::RowsLookFinite(const KernelTensor& indices) const {
  const tf::TensorShape& shape = indices.shape();
  const bool nd = node_.traits.scatters_nd && shape.dims() > 1;
  const int64_t stride = nd ? shape.dim_size(shape.dims() - 1) : 1;
  const int64_t rows = tensor_->dims() ? tensor_->dim_size(0) : 0;
  if (stride == 0 || shape.num_elements() >= rows * stride) {
    return AllFinite(0, tensor_->NumElements());
  }
  const int64_t width = tensor_->NumElements() / rows;
  for (int64_t i = 0; i < shape.num_elements(); i += stride) {
    const int64_t row = indices.values<Index>()[i];
    if (row >= 0 && row < rows && !AllFinite(row * width, width)) return false;
  }
  return true;
}

bool KernelTensor::LooksFinite() const {
  if (is_open_variant()) {
    return absl::c_all_of(inner_, [](const tf::Tensor& inner) {
      const int64_t count = inner.NumElements();
      return ScannerFor(count).all_finite(*ElementOf(inner.dtype()), inner.data(), count);
    });
  }
  if (!has_floats() || !Fetch()) return true;
  if (role_ == Role::kVariable && node_.traits.indices_slot >= 0) {
    const KernelTensor indices(call_, node_, Role::kInput, node_.traits.indices_slot);
    if (indices.Holds(tf::DT_INT32)) return RowsLookFinite<int32_t>(indices);
    if (indices.Holds(tf::DT_INT64)) return RowsLookFinite<int64_t>(indices);
  }
  return AllFinite(0, tensor_->NumElements());
}

Health KernelTensor::Scan() const {
  if (is_open_variant()) {
    Health total = widest.scan(Element::kFloat32, nullptr, 0);
    for (const tf::Tensor& inner : inner_) {
      Merge(total, widest.scan(*ElementOf(inner.dtype()), inner.data(), inner.NumElements()));
    }
    return total;
  }
  const int64_t count = has_contents() ? tensor_->NumElements() : 0;
  return ScannerFor(count).scan(element_, contents_, count);
}

TensorRecord KernelTensor::Describe(const CallKey& key, const std::optional<Health>& known) const {
  TensorRecord record = RecordOf(*tensor_, key, role_, slot_);
  record.unread = unread();
  if (unread_ == kRead) record.health = known ? *known : Scan();
  return record;
}

int64_t KernelTensor::FirstNonFinite() const {
  if (!has_floats() || !has_contents()) return -1;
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
  if (!has_floats() || !Fetch() || index < 0 || index >= tensor_->NumElements()) return NAN;
  return ScannerFor(1)
      .scan(element_, contents_ + index * tf::DataTypeSize(tensor_->dtype()), 1)
      .mean;
}

}  // namespace tfndbg
