// Fuzzing a kernel that was not rebuilt: a stock one, or one of a library. ASAN cannot see its
// accesses, so its tensors come from the guarded heap.
#ifndef TFNDBG_NATIVE_FUZZ_PREBUILT_H_
#define TFNDBG_NATIVE_FUZZ_PREBUILT_H_

#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg::fuzz {

bool IsPrebuilt();
// Loads the op's library, if it has one.
void StartPrebuilt();
// Whichever kernel TensorFlow's registry has for the node.
tensorflow::OpKernel* CreateRegisteredKernel(tensorflow::OpKernelConstruction* construction);

// Null if the guarded heap has no room.
void* AllocateGuarded(size_t alignment, size_t bytes);
// False if the memory is not the guarded heap's.
bool FreeGuarded(void* start);

// Lives while a kernel runs. A violation is printed for the driver, and ends the process.
class GuardedCall {
 public:
  explicit GuardedCall(const tensorflow::OpKernelContext& context);
  ~GuardedCall();
  // After the kernel. Does nothing unless IsPrebuilt().
  void Check() const;
};

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_PREBUILT_H_
