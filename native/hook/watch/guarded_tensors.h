// --sanitize guard: gives the CPU's tensors guarded memory, and ends the process at a violation.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_GUARDED_TENSORS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_GUARDED_TENSORS_H_

#include <signal.h>

#include "native/hook/watch/nodes.h"

namespace tfndbg {

// For new tensors. Throws std::runtime_error if the wheel's allocator cannot be replaced.
void SetGuarding(bool on);
// These two abort if a tensor is damaged, or an output was left unwritten.
void CheckBeforeKernel(const Call& call);
void CheckAfterKernel(const Call& call, const Node& node);
// How many tensors have not come from the guarded heap since guarding was switched on.
uint64_t UnguardedTensors();
// For the signal handler: the violation that this signal is, as JSON, or null.
const char* GuardReport(const siginfo_t& info, const void* signal_context);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_GUARDED_TENSORS_H_
