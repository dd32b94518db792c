// A library that is built with TSAN makes and calls its kernels through these functions of races/.
// In any other library, they are null.
#ifndef TFNDBG_NATIVE_SWAP_CHECKED_CALLS_H_
#define TFNDBG_NATIVE_SWAP_CHECKED_CALLS_H_

#include "native/swap/swap.h"

namespace tfndbg {

using ComputeFunction = void (*)(tensorflow::OpKernel*, tensorflow::OpKernelContext*);
using ComputeAsyncFunction = void (*)(tensorflow::AsyncOpKernel*, tensorflow::OpKernelContext*,
                                      tensorflow::AsyncOpKernel::DoneCallback);

extern "C" {

[[gnu::weak]] void tfndbg_tsan_compute(ComputeFunction, tensorflow::OpKernel*,
                                       tensorflow::OpKernelContext*);
[[gnu::weak]] void tfndbg_tsan_compute_async(ComputeAsyncFunction, tensorflow::AsyncOpKernel*,
                                             tensorflow::OpKernelContext*,
                                             tensorflow::AsyncOpKernel::DoneCallback);
// A constructor is not checked, even inside another kernel's call: the wheel's caches share the
// kernel with other calls, out of TSAN's sight.
[[gnu::weak]] tensorflow::OpKernel* tfndbg_tsan_construct(const CreateKernel&,
                                                          tensorflow::OpKernelConstruction*);
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_SWAP_CHECKED_CALLS_H_
