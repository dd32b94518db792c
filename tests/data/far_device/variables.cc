// The wheel does not export the C API for variables in kernels_experimental.h, so this one file
// uses the C++ API.
#include "far.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tf = tensorflow;

void UpdateVariable(TF_OpKernelContext* opaque,
                    const std::function<void(const void* before, void* after)>& enqueue) {
  auto* context = reinterpret_cast<tf::OpKernelContext*>(opaque);
  const auto& handle = *static_cast<const tf::ResourceHandle*>(context->input(0).data());
  tf::core::RefCountPtr<tf::Var> variable;
  OP_REQUIRES_OK(context, tf::LookupResource(context, handle, &variable));
  tf::mutex_lock lock(*variable->mu());
  tf::Tensor& value = *variable->tensor();
  OP_REQUIRES(context, value.IsSameSize(context->input(1)),
              absl::InvalidArgumentError("Cannot update a variable with another shape"));
  if (value.RefCountIsOne()) return enqueue(value.data(), value.data());
  tf::Tensor fresh;
  OP_REQUIRES_OK(context, context->allocate_temp(value.dtype(), value.shape(), &fresh));
  enqueue(value.data(), fresh.data());
  value = fresh;
}
