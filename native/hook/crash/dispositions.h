// Keeps our handler installed for the fatal signals, and remembers what the job wants done with
// each. All but InstallHandler is safe in a signal handler.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_DISPOSITIONS_H_
#define TFNDBG_NATIVE_HOOK_CRASH_DISPOSITIONS_H_

#include <signal.h>

namespace tfndbg {

constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};

// From now on, signal.signal() and faulthandler change only the job's action, and see only that.
// A handler that a native library installs later replaces ours, and may or may not call it.
void InstallHandler(void (*handler)(int, siginfo_t*, void*));

enum class Disposition { kDefault, kIgnored, kHandled };
Disposition JobsDisposition(int number);
void CallJobsHandler(int number, siginfo_t* info, void* context);

// Lets the handler run on this thread after its stack has overflowed.
void GiveThreadASignalStack();
void TakeBackSignalStack();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_DISPOSITIONS_H_
