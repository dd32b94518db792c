// Kernels that keep a core busy for ever. Two only count, and differ only in their names.
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {

void CountForEver() {
  for (volatile unsigned turns = 0;; turns = turns + 1) continue;
}

// From outside, this looks like integer work that will end.
void HashForEver() {
  for (volatile uint64_t hash = 1;; hash = hash * 6364136223846793005u + 1) continue;
}

template <void (*compute)()>
struct BusyOp : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext*) override { compute(); }
};

#define REGISTER(name, compute)      \
  REGISTER_OP(name).SetIsStateful(); \
  REGISTER_KERNEL_BUILDER(Name(name).Device(DEVICE_CPU), BusyOp<compute>)

REGISTER("SpinIds", CountForEver);
REGISTER("ConvertIds", CountForEver);
REGISTER("HashIds", HashForEver);

}  // namespace tensorflow
