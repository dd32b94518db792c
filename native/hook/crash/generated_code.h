// Code that is generated at run time, such as oneDNN's, has no unwind tables.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_GENERATED_CODE_H_
#define TFNDBG_NATIVE_HOOK_CRASH_GENERATED_CODE_H_

#include <ucontext.h>

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace tfndbg {

bool HasUnwindTable(uint64_t address);

// Looks on the stack for the call that entered the code in which a signal arrived. For each likely
// one it sets `context` as if that call had returned, and calls `unwinds` until that returns true.
// Then it restores `context`. `number` is the signal. Needs the crash lock.
void TryCallers(int number, ucontext_t& context, absl::FunctionRef<bool()> unwinds);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_GENERATED_CODE_H_
