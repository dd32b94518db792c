// Small kernels with a planted bug each. The twin whose name ends in Mended has the missing check.
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {

#define MENDED_BY(condition) \
  OP_REQUIRES(context, !mended || (condition), absl::InvalidArgumentError(#condition))

void UncheckedIndex(OpKernelContext* context, bool mended) {
  const Tensor &values = context->input(0), &index = context->input(1);
  OP_REQUIRES(context, index.dims() == 0, absl::InvalidArgumentError("needs a scalar"));
  const int at = index.scalar<int>()();
  OP_REQUIRES(context, at >= 0 && values.NumElements(),
              absl::InvalidArgumentError("no such value"));
  MENDED_BY(at < values.NumElements());
  const float value = values.flat<float>().data()[at];  // UncheckedIndex
  context->set_output(0, Tensor(value));
}

void UncheckedRank(OpKernelContext* context, bool mended) {
  MENDED_BY(context->input(0).dims() == 2);
  const auto matrix = context->input(0).matrix<float>();  // UncheckedRank
  context->set_output(0, Tensor(matrix.size() ? matrix(0, 0) : 0.0f));
}

void ZeroDimension(OpKernelContext* context, bool mended) {
  const Tensor& values = context->input(0);
  OP_REQUIRES(context, values.dims() >= 2, absl::InvalidArgumentError("needs rows"));
  MENDED_BY(values.dim_size(0) > 0);
  const int64_t width = values.NumElements() / values.dim_size(0);  // ZeroDimension
  context->set_output(0, Tensor(float(width)));
}

void SizeOverflow(OpKernelContext* context, bool mended) {
  const Tensor& sides = context->input(1);
  OP_REQUIRES(context, sides.NumElements() == 2, absl::InvalidArgumentError("needs two sides"));
  const int rows = sides.flat<int>()(0), columns = sides.flat<int>()(1);
  OP_REQUIRES(context, rows > 0 && columns > 0, absl::InvalidArgumentError("needs an area"));
  MENDED_BY(int64_t{rows} * columns <= INT32_MAX);
  const int size = rows * columns;  // SizeOverflow
  // Oversized allocations, of a tensor and of a vector, which are no findings.
  std::vector<float> scratch(rows > 1 << 24 ? rows : 0);
  Tensor* output = nullptr;
  OP_REQUIRES_OK(context, context->allocate_output(0, {std::max(size, 0)}, &output));
}

void BehindAttribute(OpKernelContext* context, bool mended) {
  const auto values = context->input(0).flat<float>();
  OP_REQUIRES(context, values.size() > 0, absl::InvalidArgumentError("needs values"));
  const auto& attributes = context->op_kernel().def().attr();
  const bool past_end =
      !mended && attributes.at("style").s() == "backwards" && attributes.at("mode").i() == 4711;
  const float last = values.data()[values.size() - (past_end ? 0 : 1)];  // BehindAttribute
  context->set_output(0, Tensor(last));
}

// A failure of each kind, and one that only a seed leads to.
void ManyFaults(OpKernelContext* context, bool) {
  const Tensor &values = context->input(0), &index = context->input(1);
  OP_REQUIRES(context, values.NumElements() > 0, absl::InvalidArgumentError("needs values"));
  if (values.dims() == 3 && index.dims() == 0) std::abort();           // signal
  if (values.dims() == 2 && index.dims() == 2) index.scalar<int>()();  // check
  if (values.dims() == 5 && index.dims() == 1 && values.dim_size(4) == 3) {
    for (volatile bool done = false; !done;) continue;  // timeout
  }
  context->set_output(0, Tensor(0.0f));
}

void NeedsSeed(OpKernelContext* context, bool) {
  const auto values = context->input(0).flat<float>();
  const auto key = context->input(1).flat<int>();
  OP_REQUIRES(context,
              key.size() == 2 && std::sqrt(double(key(0))) + key(1) * 1e-6 == 321.0 + 654321e-6,
              absl::InvalidArgumentError("wrong key"));
  context->set_output(0, Tensor(values.size() == 1 ? values.data()[1] : 0.0f));  // NeedsSeed
}

template <void (*compute)(OpKernelContext*, bool), bool mended>
struct FaultyOp : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override { compute(context, mended); }
};

struct LateOp : AsyncOpKernel {
  using AsyncOpKernel::AsyncOpKernel;
  void ComputeAsync(OpKernelContext* context, DoneCallback done) override {
    context->device()->tensorflow_cpu_worker_threads()->workers->Schedule([context, done] {
      const auto values = context->input(0).flat<float>();
      context->set_output(0, Tensor(values.size() == 7 ? values.data()[7] : 0.0f));  // Late
      done();
    });
  }
};

// In a namespace, as all of TensorFlow Addons' ops are. Only float64 fails.
struct TypedOp : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    if (context->input(0).dtype() == DT_DOUBLE) std::abort();  // Acme>Typed
    context->set_output(0, context->input(0));
  }
};

REGISTER_OP("Acme>Typed")
    .Input("values: T")
    .Input("index: Tindex")
    .Attr("T: {float, double}")
    .Attr("Tindex: {int32, int64}")
    .Output("result: T");
REGISTER_KERNEL_BUILDER(Name("Acme>Typed").Device(DEVICE_CPU).TypeConstraint<int>("Tindex"),
                        TypedOp);

#define REGISTER(name, ...)       \
  REGISTER_OP(name)               \
      .Input("values: float")     \
      .Input("index: int32")      \
      .Attr("mode: int = 0")      \
      .Attr("style: string = ''") \
      .Output("result: float");   \
  REGISTER_KERNEL_BUILDER(Name(name).Device(DEVICE_CPU), __VA_ARGS__)
#define REGISTER_TWINS(compute)                 \
  REGISTER(#compute, FaultyOp<compute, false>); \
  REGISTER(#compute "Mended", FaultyOp<compute, true>)

REGISTER_TWINS(UncheckedIndex);
REGISTER_TWINS(UncheckedRank);
REGISTER_TWINS(ZeroDimension);
REGISTER_TWINS(SizeOverflow);
REGISTER_TWINS(BehindAttribute);
REGISTER("Late", LateOp);
REGISTER("ManyFaults", FaultyOp<ManyFaults, false>);
REGISTER("NeedsSeed", FaultyOp<NeedsSeed, false>);

}  // namespace tensorflow
