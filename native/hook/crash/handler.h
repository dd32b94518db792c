// Notes what a thread was doing when a signal came to end the process.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_HANDLER_H_
#define TFNDBG_NATIVE_HOOK_CRASH_HANDLER_H_

#include <string>
#include <string_view>

#include "native/recorder/format.h"

namespace tfndbg {

// The handlers that were there before still run, after ours.
void CatchCrashes();
// Lets the handler run on this thread after its stack has overflowed.
void GiveThreadASignalStack();
void TakeBackSignalStack();

// Hands a crash to every watch. Like all that it calls, it allocates nothing.
void RecordCrash(CrashRecord record, std::string_view fields);
// Writes the thread's Python stack, and the memory map that explains its native one.
void SaveCrashFiles(const std::string& folder);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_HANDLER_H_
