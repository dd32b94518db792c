// Tensors in the guarded heap, and what can be wrong with one. The hook and the fuzzer share this.
#ifndef TFNDBG_NATIVE_GUARD_CHECKS_H_
#define TFNDBG_NATIVE_GUARD_CHECKS_H_

#include <signal.h>

#include <optional>

#include "native/guard/heap.h"
#include "native/guard/pattern.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg::guard {

// tfnative_dbg/findings/crash/guard.py reads these fields, as Json() writes them.
struct Violation {
  const char* error;
  // "read" or "write", if it is known.
  const char* access = "";
  Block block;
  // Of the first bad byte, from the start of the block.
  int64_t offset = 0;
  Unwritten unwritten;
  // Whether any code that ran since the block was last checked may have done it.
  bool late = false;
  // Set if the block is one of the running kernel's tensors: "input", "output" or "variable".
  const char* role = "";
  int slot = 0;
  const tensorflow::Tensor* tensor = nullptr;

  // Sets the last three, if the block is an input or an output, and this kernel is to blame.
  void FindTensor(const tensorflow::OpKernelContext& context);
  // One line, valid until the next call. `call` is the running one's id.
  const char* Json(uint64_t call) const;
};

// The process's one heap, which is made at the first call.
Heap& TensorHeap();
// Null if the tensor's memory is not guarded.
Block* BlockOf(const tensorflow::Tensor& tensor);

// A write beside the block that stayed in its open pages.
std::optional<Violation> CheckPadding(const Block& block);
// Frees the block, unless there is a violation.
std::optional<Violation> CheckAndFree(Block& block, uint64_t call);
// Before a kernel runs, so that it is not blamed for older damage.
std::optional<Violation> CheckInputs(const tensorflow::OpKernelContext& context);
// After a kernel has run. It need not have written the outputs from `first_unwritten_output` on.
// What is left of the pattern in those is zeroed, so that no later kernel is blamed for it.
std::optional<Violation> CheckCall(const tensorflow::OpKernelContext& context, uint64_t call,
                                   int first_unwritten_output);
// A fault in closed pages. Safe in a signal handler, as are Violation's methods.
std::optional<Violation> CheckFault(const siginfo_t& info, const void* signal_context);

}  // namespace tfndbg::guard

#endif  // TFNDBG_NATIVE_GUARD_CHECKS_H_
