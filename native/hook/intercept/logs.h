#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_LOGS_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_LOGS_H_

#include <string_view>

namespace tfndbg {

void StartListeningToLogs();
void StopListeningToLogs();
// Writes a message to every watch.
void RecordLog(int severity, std::string_view file, int line, std::string_view text);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_LOGS_H_
