// Not TensorFlow's code: a stand-in for Unbatch that also crashes on an index of rank 1.
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {

class UnbatchKernel : public OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    const Tensor& index = context->input(1);
    // check
    if (index.dims() != 2) std::abort();  // guilty
    context->set_output(0, context->input(0));
  }
};

REGISTER_KERNEL_BUILDER(Name("Unbatch").Device(DEVICE_CPU), UnbatchKernel);

}  // namespace tensorflow
