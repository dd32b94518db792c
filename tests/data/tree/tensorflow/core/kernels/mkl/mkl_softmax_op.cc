// Not TensorFlow's file, only named like it. It calls oneDNN, which the wheel does not export.
#ifdef INTEL_MKL
#include "dnnl.hpp"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {

class OneDnnVersionOp : public OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    context->set_output(0, Tensor(static_cast<float>(dnnl::version()->major)));
  }
};

REGISTER_KERNEL_BUILDER(
    Name("_MklSoftmax").Device(DEVICE_CPU).TypeConstraint<float>("T").Label("MklNameChangeOp"),
    OneDnnVersionOp);

}  // namespace tensorflow
#endif
