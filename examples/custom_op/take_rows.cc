// A custom op that checks its inputs, and that oss-fuzz/targets.txt lists.
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {

// With `wrap`, a negative index counts from the end.
REGISTER_OP("TakeRows")
    .Input("matrix: T")
    .Input("indices: int64")
    .Attr("T: {float, int32}")
    .Attr("wrap: bool = false")
    .Output("rows: T")
    .SetShapeFn(shape_inference::UnknownShape);

template <typename T>
class TakeRowsOp : public OpKernel {
 public:
  explicit TakeRowsOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("wrap", &wrap_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor &matrix = context->input(0), &indices = context->input(1);
    OP_REQUIRES(context, matrix.dims() == 2 && indices.dims() == 1,
                absl::InvalidArgumentError("needs a matrix and a vector"));
    const int64_t rows = matrix.dim_size(0), count = indices.dim_size(0);
    TensorShape shape;
    OP_REQUIRES_OK(context, TensorShape::BuildTensorShape({count, matrix.dim_size(1)}, &shape));
    Tensor* output = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &output));
    for (int64_t i = 0; i < count; ++i) {
      int64_t row = indices.vec<int64_t>()(i);
      if (wrap_ && row < 0) row += rows;
      OP_REQUIRES(context, row >= 0 && row < rows,
                  absl::InvalidArgumentError(absl::StrCat("there is no row ", row)));
      output->matrix<T>().template chip<0>(i) = matrix.matrix<T>().template chip<0>(row);
    }
  }

 private:
  bool wrap_;
};

REGISTER_KERNEL_BUILDER(Name("TakeRows").Device(DEVICE_CPU).TypeConstraint<float>("T"),
                        TakeRowsOp<float>);
REGISTER_KERNEL_BUILDER(Name("TakeRows").Device(DEVICE_CPU).TypeConstraint<int32_t>("T"),
                        TakeRowsOp<int32_t>);

}  // namespace tensorflow
