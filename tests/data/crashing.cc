// One op that crashes in the way that an attribute names, after `delay` microseconds.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <thread>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/platform/threadpool.h"

namespace tensorflow {

volatile int zero = 0;
int* volatile nowhere = nullptr;

int Recurse(volatile char* outer) {
  volatile char frame[512] = {};
  return zero ? 0 : Recurse(frame) + frame[1];  // overflow
}

// glibc aborts inside free(), with the heap locked.
void Overrun() {
  char* volatile block = static_cast<char*>(std::malloc(5000));
  [[maybe_unused]] void* volatile next = std::malloc(5000);
  std::memset(block, 0, 5016);
  std::free(block);  // overrun
}

// As oneDNN's generated code does, it saves registers, uses rbp for data, and has no unwind table.
void RunGenerated() {
  // push rbx; push rbp; xor ebp, ebp; sub rsp, 72; mov [rbp], eax
  const char code[] = "\x53\x55\x31\xed\x48\x83\xec\x48\x89\x45\x00";
  void* page = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memcpy(page, code, sizeof code);
  mprotect(page, 4096, PROT_READ | PROT_EXEC);
  reinterpret_cast<void (*)()>(page)();  // generated
}

void Crash(const std::string& how) noexcept {
  if (how == "null") zero = *nowhere;
  if (how == "divide") zero = getpid() / zero;
  if (how == "trap") __builtin_trap();
  if (how == "abort") std::abort();
  if (how == "throw") throw std::out_of_range("planted");
  if (how == "overflow") Recurse(nullptr);
  if (how == "generated") RunGenerated();
  if (how == "overrun") Overrun();
}

REGISTER_OP("Crashing")
    .Input("delay: int32")
    .Attr("how: string")
    .Attr("where: {'kernel', 'pool', 'thread', 'constructor', 'shape'}")
    .Attr("sizes: list(int) = [2, -3]")
    .Attr("rate: float = 0.25")
    .Attr("like: shape = { dim { size: 4 } dim { size: 5 } }")
    .Attr("dtype: type = DT_HALF")
    .SetIsStateful()
    .SetShapeFn([](shape_inference::InferenceContext* context) {
      std::string where;
      TF_RETURN_IF_ERROR(context->GetAttr("where", &where));
      if (where == "shape") zero = getpid() / zero;  // shape
      return absl::OkStatus();
    });

class CrashingOp : public OpKernel {
 public:
  explicit CrashingOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("how", &how_));
    OP_REQUIRES_OK(context, context->GetAttr("where", &where_));
    if (where_ == "constructor") Crash(how_);
  }

  void Compute(OpKernelContext* context) override {
    const auto crash = [this, delay = context->input(0).scalar<int>()()] {
      usleep(delay);
      Crash(how_);
    };
    if (where_ == "kernel") return crash();
    if (where_ == "thread") return std::thread(crash).join();
    context->device()->tensorflow_cpu_worker_threads()->workers->Schedule(crash);
    while (!zero) pause();
  }

 private:
  std::string how_, where_;
};

REGISTER_KERNEL_BUILDER(Name("Crashing").Device(DEVICE_CPU), CrashingOp);

}  // namespace tensorflow
