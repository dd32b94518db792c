// Counts the calls of a kernel, but only if they run this library's code.
#ifndef TFNDBG_NATIVE_SWAP_CALLS_H_
#define TFNDBG_NATIVE_SWAP_CALLS_H_

#include <cstdint>

#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {

// Starts counting for the kernel's class and op. Returns false if its code is the wheel's after
// all, as where a header declares the class an `extern template`. Not thread-safe.
bool CountCallsOf(tensorflow::OpKernel& kernel);

uint64_t CallsOf(const char* op);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_SWAP_CALLS_H_
