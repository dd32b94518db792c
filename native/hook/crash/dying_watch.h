// What the watches store when a signal arrives. Both functions need the crash lock.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_DYING_WATCH_H_
#define TFNDBG_NATIVE_HOOK_CRASH_DYING_WATCH_H_

#include <signal.h>

#include "native/recorder/format.h"

namespace tfndbg {

// Stores the signal, the thread's stacks, and its kernel call with the inputs. Returns its key.
CallKey RecordCrash(const siginfo_t& info, const void* context);
// Withdraws that crash: the job has handled the signal, and runs on.
void RecordSurvival(int number, const CallKey& key);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_DYING_WATCH_H_
