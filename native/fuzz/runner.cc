#include "native/fuzz/runner.h"

#include <stdexcept>

#include "absl/synchronization/notification.h"
#include "native/fuzz/allocator.h"
#include "tensorflow/core/common_runtime/threadpool_device.h"
#include "tensorflow/core/framework/memory_types.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/public/session_options.h"
#include "tensorflow/core/public/version.h"

namespace tfndbg::fuzz {
namespace {

// Made at the first call, since its threads would not survive a fork.
tf::Device& Device() {
  static tf::Device* const device = [] {
    tf::SessionOptions options;
    // Shards then run on the calling thread, and so in the same order each time.
    options.config.set_intra_op_parallelism_threads(1);
    return new tf::ThreadPoolDevice(options, "/job:localhost/replica:0/task:0/device:CPU:0",
                                    tf::Bytes(BoundedAllocator::kBytesForACall),
                                    tf::DeviceLocality(), &BoundedAllocator::Get());
  }();
  return *device;
}

absl::Status Construct(Node& node) {
  std::shared_ptr<const tf::NodeProperties> properties;
  TF_RETURN_IF_ERROR(tf::NodeProperties::CreateFromNodeDef(node.definition,
                                                           tf::OpRegistry::Global(), &properties));
  // On a CPU, DEVICE_MEMORY and HOST_MEMORY are the same.
  const tf::MemoryTypeVector inputs(node.input_types.size(), tf::DEVICE_MEMORY);
  const tf::MemoryTypeVector outputs(node.output_types.size(), tf::DEVICE_MEMORY);
  absl::Status status;
  tf::OpKernelConstruction construction(
      tf::DeviceType(tf::DEVICE_CPU), &Device(), &BoundedAllocator::Get(), nullptr,
      Device().resource_manager(), properties, inputs, outputs, TF_GRAPH_DEF_VERSION, &status);
  node.instance.reset(node.kernel->create(&construction));
  if (!status.ok()) node.instance.reset();
  return status;
}

absl::Status Compute(tf::OpKernel& kernel, const std::vector<tf::Tensor>& inputs) {
  static std::function<void(std::function<void()>)> run_inline = [](auto work) { work(); };
  // As in eager code, the caller keeps its own references, so no input buffer is forwarded.
  absl::InlinedVector<tf::Tensor, 8> held(inputs.begin(), inputs.end());
  absl::InlinedVector<tf::TensorValue, 8> values;
  for (tf::Tensor& tensor : held) values.emplace_back(&tensor);
  const absl::InlinedVector<tf::AllocatorAttributes, 8> on_host(kernel.num_outputs());
  tf::CancellationManager cancellation;
  tf::ScopedStepContainer step(0, [](const std::string& container) {
    Device().resource_manager()->Cleanup(container).IgnoreError();
  });

  tf::OpKernelContext::Params params;
  params.device = &Device();
  params.op_kernel = &kernel;
  params.inputs = values;
  params.output_attr_array = on_host.data();
  params.resource_manager = Device().resource_manager();
  params.step_container = &step;
  params.cancellation_manager = &cancellation;
  params.runner = &run_inline;
  tf::OpKernelContext context(&params);
  if (tf::AsyncOpKernel* async = kernel.AsAsync()) {
    absl::Notification done;
    async->ComputeAsync(&context, [&] { done.Notify(); });
    done.WaitForNotification();
  } else {
    kernel.Compute(&context);
  }
  return context.status();
}

}  // namespace

absl::Status Run(const Call& call, const tf::OpDef& op) {
  Node& node = *call.node;
  try {
    if (!node.instance || op.is_stateful()) TF_RETURN_IF_ERROR(Construct(node));
    return Compute(*node.instance, call.inputs);
  } catch (const std::bad_alloc&) {
  } catch (const std::length_error&) {
  }
  node.instance.reset();
  return absl::ResourceExhaustedError("an oversized allocation");
}

}  // namespace tfndbg::fuzz
