// Not TensorFlow's file, only named like it. It gives other results, to show whose code ran.
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/tensor_shape.h"
#include "tensorflow/core/framework/variant_op_registry.h"
#include "tensorflow/core/kernels/l2loss_functor.h"
#include "tensorflow/core/kernels/tensor_list.h"

namespace tensorflow {

template <typename T>
class OwnL2LossOp : public OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    const float count = functor::Scaled<float>()(context->input(0).NumElements());
    context->set_output(0, Tensor(static_cast<T>(count + kOffset)));
  }
};

#define REGISTER(T) \
  REGISTER_KERNEL_BUILDER(Name("L2Loss").Device(DEVICE_CPU).TypeConstraint<T>("T"), OwnL2LossOp<T>)
REGISTER(float);
REGISTER(Eigen::half);

// The wheel has made both of these registrations.
REGISTER_UNARY_VARIANT_DECODE_FUNCTION(TensorList, TensorList::kTypeName);
REGISTER_OP("L2Loss").Input("t: T").Output("output: T").Attr("T: type");

}  // namespace tensorflow
