// Repeats each row of a matrix. It stands for a vendor's op, and has a planted bug.
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {

REGISTER_OP("RepeatRows").Input("rows: float").Output("repeated: float").Attr("times: int >= 1");

class RepeatRowsOp : public OpKernel {
 public:
  explicit RepeatRowsOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("times", &times_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& rows = context->input(0);
    OP_REQUIRES(context, rows.dims() == 2, errors::InvalidArgument("rows must be a matrix"));
    const int64_t height = rows.dim_size(0), width = rows.dim_size(1);
    Tensor* repeated = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {height * times_, width}, &repeated));
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t copy = 0; copy <= times_; ++copy) {
        std::copy_n(rows.flat<float>().data() + row * width, width,
                    repeated->flat<float>().data() + (row * times_ + copy) * width);
      }
    }
  }

 private:
  int times_;
};

REGISTER_KERNEL_BUILDER(Name("RepeatRows").Device(DEVICE_CPU), RepeatRowsOp);

}  // namespace tensorflow
