// Times loops with a probe that does not fire, for idle_probe.py.
#include <tfndbg/probe.h>

#include <chrono>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#define TIME_LOOP(index, statement)                                                 \
  {                                                                                 \
    const auto start = std::chrono::steady_clock::now();                            \
    for (int i = 0; i < kTurns; ++i) statement;                                     \
    const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start; \
    result.vec<double>()(index) = static_cast<double>(time.count()) / kTurns;       \
  }

namespace tensorflow {

constexpr int kTurns = 20'000'000;

REGISTER_OP("IdleProbe").Output("nanoseconds: double").SetIsStateful();

class IdleProbeOp : public OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    Tensor result(DT_DOUBLE, {4});
    TIME_LOOP(0, (void)0);
    TIME_LOOP(1, TFNDBG_PRINTF_IF(i < 0, "{}", i));
    TIME_LOOP(2, TFNDBG_PRINTF_FIRST(1, "{}", i));
    TIME_LOOP(3, TFNDBG_PRINTF_EVERY(2'000'000'000, "{}", i));
    context->set_output(0, result);
  }
};

REGISTER_KERNEL_BUILDER(Name("IdleProbe").Device(DEVICE_CPU), IdleProbeOp);

}  // namespace tensorflow
