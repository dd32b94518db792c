// Values of many types, and places where a careless probe would change the result.
#include <tfndbg/probe.h>

#include <optional>
#include <thread>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

#define TWO_STATEMENTS(total) \
  total += 100;               \
  total += 1000

namespace tensorflow {

REGISTER_OP("Probed").Input("values: float").Input("words: string").Output("total: int32");

constexpr int Twice(int n) {
  return 2 * n;  // constant
}

class ProbedOp : public OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(OpKernelContext* context) override {
    const Tensor& input = context->input(0);
    const auto matrix = input.matrix<float>();
    const std::vector<int8_t> bytes = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    const absl::Span<const int8_t> span(bytes.data(), 2);
    const absl::Status status = absl::InvalidArgumentError("no");
    const std::optional<double> maybe = 0.1;
    const Tensor* missing = nullptr;
    int total = std::integral_constant<int, Twice(1)>();  // types
    // clang-format off
    for (int i = 0; i < 10; ++i)
      if (i % 2)
        total += i;  // odd
      else
        total -= 1;  // even
    if (total < 0)
      TWO_STATEMENTS(total);  // macro
    // clang-format on
    total = Twice(total);
    std::vector<std::thread> threads;
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([t] {
        for (int i = 0; i < 200; ++i) {
          std::this_thread::yield();  // threads
        }
      });
    }
    for (auto& thread : threads) thread.join();
    for (int i = 0; i < 5; ++i) {
      TFNDBG_PRINTF_IF(i == 3, "hand if {}", i);
      TFNDBG_PRINTF_FIRST(1, "hand first {}", i);
      TFNDBG_PRINTF_EVERY(4, "hand every {}", i);
    }
    TFNDBG_PRINTF("hand {{plain}}");
    TFNDBG_HEALTH(input);
#ifdef NEVER_DEFINED
    total = 0;  // left out
#endif
    context->set_output(0, Tensor(total));
  }
};

REGISTER_KERNEL_BUILDER(Name("Probed").Device(DEVICE_CPU), ProbedOp);

}  // namespace tensorflow
