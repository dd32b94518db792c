// The fields of a crash record: what the thread had been asked to do. They are made without malloc.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_CRASH_FIELDS_H_
#define TFNDBG_NATIVE_HOOK_CRASH_CRASH_FIELDS_H_

#include <signal.h>

#include <string_view>

namespace tfndbg {

// Does what would allocate in the handler.
void PrepareCrashFields();

// Both need the crash lock. The fields that were complete stay valid if DescribeThread is
// abandoned.
void DescribeThread(const siginfo_t& info, const void* context);
std::string_view CrashFields();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_CRASH_FIELDS_H_
