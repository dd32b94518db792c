// The native stack at which a signal arrived.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_NATIVE_STACK_H_
#define TFNDBG_NATIVE_HOOK_CRASH_NATIVE_STACK_H_

#include <cstdint>

#include "native/recorder/format.h"

namespace tfndbg {

// From the innermost frame, and then zeros.
using NativeStack = uint64_t[kCrashFrames];

// Does now what unwinding would otherwise allocate for in the handler: it loads libgcc, and indexes
// the code that a JIT compiler has registered since the last call.
void PrepareUnwinder();
// Both are for the handler of signal `number`, and need the crash lock. `context` is the handler's.
void CaptureStack(int number, const void* context, NativeStack& stack);
bool WasRaisedByAbort(int number, const void* context);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_NATIVE_STACK_H_
