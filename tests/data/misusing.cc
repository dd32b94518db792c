// Ops that misuse their tensors. Built optimised and stripped, this stands for a vendor's library.
#include "absl/synchronization/notification.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/platform/threadpool.h"

namespace tensorflow {

// Copies x to y, and then does what `how` names, `at` bytes from the start of a tensor.
REGISTER_OP("Misuse")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: type")
    .Attr("how: string")
    .Attr("at: int = 0");

class MisuseOp : public OpKernel {
 public:
  explicit MisuseOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("how", &how_));
    OP_REQUIRES_OK(context, context->GetAttr("at", &at_));
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    Tensor *y = nullptr, temporary;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    OP_REQUIRES_OK(context, context->allocate_temp(x.dtype(), x.shape(), &temporary));
    const auto bytes = [](const Tensor& tensor) {
      return static_cast<volatile char*>(tensor.data());
    };
    const void* from = how_ == "copy temporary" ? temporary.data() : x.data();
    if (how_ == "add") {
      y->flat<float>() += x.flat<float>();
    } else {
      std::memcpy(y->data(), from, how_ == "stop early" ? at_ : x.TotalBytes());
    }
    if (how_ == "write output") bytes(*y)[at_] = 1;
    if (how_ == "write input") bytes(x)[at_] = 1;
    if (how_ == "write temporary") bytes(temporary)[at_] = 1;
    if (how_ == "read input") bytes(*y)[0] = bytes(x)[at_];
    if (how_ == "copy padding") std::memcpy(y->data(), (const char*)x.data() + at_, x.TotalBytes());
    if (how_ == "read stale" && earlier_) bytes(*y)[0] = earlier_[at_];
    if (how_ == "write earlier" && earlier_) earlier_[at_] = 1;
    if (how_ == "write in a shard") {
      absl::Notification done;
      context->device()->tensorflow_cpu_worker_threads()->workers->Schedule([&] {
        bytes(*y)[at_] = 1;
        done.Notify();
      });
      done.WaitForNotification();
    }
    earlier_ = bytes(*y);
  }

 private:
  std::string how_;
  int64_t at_;
  volatile char* earlier_ = nullptr;
};
REGISTER_KERNEL_BUILDER(Name("Misuse").Device(DEVICE_CPU), MisuseOp);

REGISTER_OP("LateUnwritten").Input("x: float").Output("y: float");

class LateUnwrittenOp : public AsyncOpKernel {
 public:
  using AsyncOpKernel::AsyncOpKernel;
  void ComputeAsync(OpKernelContext* context, DoneCallback done) override {
    Tensor* y = nullptr;
    OP_REQUIRES_OK_ASYNC(context, context->allocate_output(0, context->input(0).shape(), &y), done);
    context->env()->SchedClosure(done);
  }
};
REGISTER_KERNEL_BUILDER(Name("LateUnwritten").Device(DEVICE_CPU), LateUnwrittenOp);

REGISTER_OP("OverrunVariable").Input("weights: resource");

class OverrunVariableOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    core::RefCountPtr<Var> variable;
    OP_REQUIRES_OK(
        context,
        LookupResource(context, *context->input(0).scalar<ResourceHandle>().data(), &variable));
    std::fill_n(variable->tensor()->flat<float>().data(), variable->tensor()->NumElements() + 1, 0);
  }
};
REGISTER_KERNEL_BUILDER(Name("OverrunVariable").Device(DEVICE_CPU), OverrunVariableOp);

// For the fuzzer: a fault in the shape function, one in the constructor, and two in the kernel.
template <bool kMended>
absl::Status StridedShape(shape_inference::InferenceContext* context) {
  int64_t stride;
  TF_RETURN_IF_ERROR(context->GetAttr("stride", &stride));
  if (context->Rank(context->input(0)) != 1 || (kMended && stride < 1)) return absl::OkStatus();
  context->set_output(0, context->Vector(std::abs(1000 / stride)));
  return absl::OkStatus();
}

template <bool kMended>
class StridedOp : public OpKernel {
 public:
  explicit StridedOp(OpKernelConstruction* context) : OpKernel(context) {
    std::vector<int64_t> sizes;
    OP_REQUIRES_OK(context, context->GetAttr("sizes", &sizes));
    if (!kMended || !sizes.empty()) size_ = *sizes.data();
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    int64_t count = x.NumElements();
    if (!kMended && count > 0) count += (x.dims() == 2) - (x.dims() == 3);
    std::fill_n(y->flat<float>().data(), count, size_);
  }

 private:
  int64_t size_ = 0;
};

#define REGISTER_STRIDED(name, mended)   \
  REGISTER_OP(name)                      \
      .Input("x: float")                 \
      .Output("y: float")                \
      .Attr("stride: int = 1")           \
      .Attr("sizes: list(int) = [1]")    \
      .SetShapeFn(StridedShape<mended>); \
  REGISTER_KERNEL_BUILDER(Name(name).Device(DEVICE_CPU), StridedOp<mended>)

REGISTER_STRIDED("Strided", false);
REGISTER_STRIDED("StridedMended", true);

}  // namespace tensorflow
