#include "native/fuzz/runner.h"

#include <stdexcept>

#include "absl/synchronization/notification.h"
#include "native/fuzz/allocator.h"
#include "tensorflow/core/common_runtime/threadpool_device.h"
#include "tensorflow/core/framework/memory_types.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/shape_inference.h"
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
  progress().stage = Stage::kConstructor;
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
  const GuardedCall guarded(context);
  progress().stage = Stage::kKernel;
  if (tf::AsyncOpKernel* async = kernel.AsAsync()) {
    absl::Notification done;
    async->ComputeAsync(&context, [&] { done.Notify(); });
    done.WaitForNotification();
  } else {
    kernel.Compute(&context);
  }
  guarded.Check();
  return context.status();
}

// Returns whether the function asked for the value of an input.
bool InferShapes(const Node& node, const tf::OpRegistrationData& op,
                 const std::vector<tf::PartialTensorShape>& shapes,
                 const std::vector<const tf::Tensor*>& values = {}) {
  tf::shape_inference::InferenceContext context(TF_GRAPH_DEF_VERSION, node.definition, op.op_def,
                                                shapes, values, {}, {});
  if (!context.construction_status().ok() || !context.Run(op.shape_inference_fn).ok()) return false;
  for (int i = 0; i < context.num_inputs(); ++i) {
    if (context.requested_input_tensor(i)) return true;
  }
  return false;
}

// False if it asks for an oversized block of memory.
template <typename Work>
bool FitsInMemory(Work work) {
  try {
    work();
    return true;
  } catch (const std::bad_alloc&) {
  } catch (const std::length_error&) {
  }
  return false;
}

}  // namespace

absl::Status Run(const Call& call, const tf::OpDef& op) {
  Node& node = *call.node;
  absl::Status status;
  const auto run = [&] {
    if (!node.instance || op.is_stateful()) status = Construct(node);
    if (status.ok()) status = Compute(*node.instance, call.inputs);
  };
  if (FitsInMemory(run)) return status;
  node.instance.reset();
  return absl::ResourceExhaustedError("an oversized allocation");
}

void RunShapeFunction(const Call& call) {
  const tf::OpRegistrationData* op = tf::OpRegistry::Global()->LookUp(call.node->definition.op());
  if (!op || !op->shape_inference_fn) return;
  std::vector<tf::PartialTensorShape> known, sizeless, rankless(call.inputs.size());
  std::vector<const tf::Tensor*> values;
  for (const tf::Tensor& input : call.inputs) {
    known.push_back(input.shape());
    sizeless.emplace_back(std::vector<int64_t>(input.dims(), -1));
    values.push_back(&input);
  }
  progress().stage = Stage::kShapeFunction;
  FitsInMemory([&] {
    if (InferShapes(*call.node, *op, known)) InferShapes(*call.node, *op, known, values);
    InferShapes(*call.node, *op, sizeless);
    InferShapes(*call.node, *op, rankless);
  });
}

}  // namespace tfndbg::fuzz
