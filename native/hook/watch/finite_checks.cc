#include "native/hook/watch/finite_checks.h"

#include <map>
#include <mutex>

#include "absl/strings/match.h"
#include "absl/synchronization/blocking_counter.h"
#include "native/abi/element.h"
#include "native/hook/hook.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/public/version.h"

namespace tfndbg {
namespace {

// Copying this much costs less than launching two kernels.
constexpr size_t kTinyTensorBytes = 1024;

struct CheckKernels {
  std::unique_ptr<tf::OpKernel> is_finite, all;
};

// Null unless the device has a kernel that only enqueues its work.
std::unique_ptr<tf::OpKernel> MakeCheckKernel(tf::Device& device, tf::NodeDef definition) {
  const tf::DeviceType type(device.device_type());
  std::string class_name;
  // An XLA device would compile the op for each shape.
  if (!tf::FindKernelDef(type, definition, nullptr, &class_name).ok() ||
      absl::StrContains(class_name, "Xla")) {
    return nullptr;
  }
  absl::Status status;
  auto kernel = tf::CreateOpKernel(type, &device, device.GetAllocator({}), definition,
                                   TF_GRAPH_DEF_VERSION, &status);
  const bool usable = status.ok() && !kernel->AsAsync() &&
                      kernel->input_memory_types()[0] == tf::DEVICE_MEMORY &&
                      kernel->output_memory_types()[0] == tf::DEVICE_MEMORY;
  return usable ? std::move(kernel) : nullptr;
}

// Null if the device lacks either.
const CheckKernels* CheckKernelsFor(tf::Device& device, tf::DataType dtype) {
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<std::string, tf::DataType>, CheckKernels>;
  std::lock_guard lock(mutex);
  const auto [entry, added] = known.try_emplace({device.name(), dtype});
  CheckKernels& kernels = entry->second;
  if (added) {
    tf::NodeDef is_finite, all;
    is_finite.set_name("tfndbg/IsFinite");
    is_finite.set_op("IsFinite");
    is_finite.add_input("x");
    tf::AddNodeAttr("T", dtype, &is_finite);
    all.set_name("tfndbg/All");
    all.set_op("All");
    all.add_input("input");
    all.add_input("axis");
    tf::AddNodeAttr("Tidx", tf::DT_INT32, &all);
    tf::AddNodeAttr("keep_dims", false, &all);
    kernels = {MakeCheckKernel(device, is_finite), MakeCheckKernel(device, all)};
  }
  const bool usable =
      kernels.is_finite && kernels.all && kernels.all->input_memory_types()[1] == tf::HOST_MEMORY;
  return usable ? &kernels : nullptr;
}

std::optional<tf::Tensor> Launch(const DeviceStreams& streams, tf::OpKernel& kernel,
                                 absl::Span<const tf::TensorValue> inputs) {
  const tf::AllocatorAttributes in_device_memory;
  tf::OpKernelContext::Params params;
  params.device = streams.device();
  params.op_kernel = &kernel;
  params.inputs = inputs;
  params.output_attr_array = &in_device_memory;
  params.op_device_context = streams.context();
  params.resource_manager = streams.device()->resource_manager();
  tf::OpKernelContext context(&params);
  const bool was_muted = Mute(true);
  streams.device()->Compute(&kernel, &context);
  Mute(was_muted);
  if (!context.status().ok()) return std::nullopt;
  return *context.mutable_output(0);
}

// A boolean on the device, which will say whether the tensor is finite.
std::optional<tf::Tensor> LaunchCheck(const DeviceStreams& streams, const tf::Tensor& tensor) {
  // Eigen's kernels abort on a slice that is not aligned.
  if (tensor.TotalBytes() <= kTinyTensorBytes || !tensor.IsAligned()) return std::nullopt;
  const CheckKernels* kernels = CheckKernelsFor(*streams.device(), tensor.dtype());
  tf::Tensor flat, axis(int32_t{0});
  if (!kernels || !flat.CopyFrom(tensor, {tensor.NumElements()})) return std::nullopt;
  std::optional<tf::Tensor> each = Launch(streams, *kernels->is_finite, {tf::TensorValue(&flat)});
  if (!each) return std::nullopt;
  return Launch(streams, *kernels->all, {tf::TensorValue(&*each), tf::TensorValue(&axis)});
}

// For floats on the host, or the result of LaunchCheck.
FiniteChecks::Verdict VerdictOf(const tf::Tensor& tensor) {
  const bool finite = tensor.dtype() == tf::DT_BOOL
                          ? *static_cast<const bool*>(tensor.data())
                          : SupportedScanners()[0]->all_finite(*ElementOf(tensor.dtype()),
                                                               tensor.data(), tensor.NumElements());
  return finite ? FiniteChecks::Verdict::kFinite : FiniteChecks::Verdict::kBad;
}

}  // namespace

size_t FiniteChecks::Enqueue(const DeviceStreams& streams, const tf::Tensor& tensor,
                             std::optional<tf::MemoryType> declared) {
  const size_t index = verdicts_.size();
  Verdict& verdict = verdicts_.emplace_back(Verdict::kFinite);
  const tf::DataType dtype = tensor.dtype();
  const bool floats = tf::DataTypeIsFloating(dtype) || tf::DataTypeIsComplex(dtype);
  if (!floats || tensor.NumElements() == 0) return index;
  verdict = Verdict::kUnknown;
  if (!ElementOf(dtype) || !tensor.IsInitialized()) return index;
  const Place place = TensorMemory(*streams.device()).Locate(tensor, declared);
  if (place == Place::kHost) verdict = VerdictOf(tensor);
  if (place == Place::kDevice) {
    copies_.push_back({index, streams, LaunchCheck(streams, tensor).value_or(tensor)});
  }
  return index;
}

std::vector<FiniteChecks::Verdict> FiniteChecks::Settle() {
  absl::BlockingCounter unfinished(copies_.size());
  for (Copy& copy : copies_) {
    copy.streams.StartCopyToHost(copy.on_device, copy.on_host, [&](const absl::Status& status) {
      copy.failed = !status.ok();
      unfinished.DecrementCount();
    });
  }
  unfinished.Wait();
  for (const Copy& copy : copies_) {
    if (!copy.failed) verdicts_[copy.index] = VerdictOf(copy.on_host);
  }
  copies_.clear();
  return std::exchange(verdicts_, {});
}

}  // namespace tfndbg
