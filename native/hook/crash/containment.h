// Keeps the recording of a crash from racing, hanging or crashing in its turn.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_CONTAINMENT_H_
#define TFNDBG_NATIVE_HOOK_CRASH_CONTAINMENT_H_

#include <signal.h>

#include "absl/functional/function_ref.h"

namespace tfndbg {

// The crash lock: one thread at a time records, and no watch is freed meanwhile. Recursive.
class CrashLock {
 public:
  CrashLock() { Lock(); }
  ~CrashLock();
  // With no unlock, for a process that is about to die.
  static void Lock();
  static bool IsHeld();
};

// Abandons `step`, and returns false, if it faults or takes longer than `seconds`: a crash can
// leave any memory corrupt and any lock held. The timer sends `number`, the signal that is already
// being handled, so the job's own timers and signals are untouched. Needs the crash lock.
bool RunContained(int number, int seconds, absl::FunctionRef<void()> step);

// For the signal handler to call first. Does not return if the signal ends a contained step.
// Returns true if there is no more to do: a signal that was sent during a step is raised again
// later.
bool InterceptForContainedStep(const siginfo_t& info);

// Whether the processor raised it, as opposed to kill(), raise() or abort().
inline bool IsFault(const siginfo_t& info) { return info.si_code > 0; }

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_CONTAINMENT_H_
