// A custom op with a planted bug. docs/tutorial.md finds it.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {

// Each output is the sum of `window` values, or of as many as are left.
REGISTER_OP("MovingSum")
    .Input("values: float")
    .Attr("window: int >= 1")
    .Output("sums: float")
    .SetShapeFn(shape_inference::UnchangedShape);

class MovingSumOp : public OpKernel {
 public:
  explicit MovingSumOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("window", &window_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& input = context->input(0);
    Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, input.shape(), &output));
    const auto values = input.flat<float>();
    auto sums = output->flat<float>();
    const int64_t size = values.size();
    for (int64_t start = 0; start < size; ++start) {
      sums(start) = 0;
      for (int64_t i = start; i < start + window_ && i <= size; ++i) {
        sums(start) += values(i);
      }
    }
  }

 private:
  int64_t window_;
};

REGISTER_KERNEL_BUILDER(Name("MovingSum").Device(DEVICE_CPU), MovingSumOp);

}  // namespace tensorflow
