// Counts the calls of a kernel, but only if they run this library's code.
#ifndef TFNDBG_NATIVE_SWAP_CALLS_H_
#define TFNDBG_NATIVE_SWAP_CALLS_H_

#include <cstdint>

#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {

// Starts counting calls for the kernel's class and op. Returns false if the kernel still runs the
// wheel's code, as when a header declares its class `extern template`. Not thread-safe.
bool CountCallsOf(tensorflow::OpKernel& kernel);

uint64_t CallsOf(const char* op);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_SWAP_CALLS_H_
