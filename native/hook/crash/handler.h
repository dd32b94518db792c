// Handles the fatal signals: records each, and then lets it do what it would have done without us.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_HANDLER_H_
#define TFNDBG_NATIVE_HOOK_CRASH_HANDLER_H_

namespace tfndbg {

// Called at the start of each watch.
void CatchCrashes();
// Returns once no other thread is handling a signal, and so never if the signal is fatal.
void WaitForCrashHandlers();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_HANDLER_H_
