// The symbols that our gdb and lldb scripts, in tfnative_dbg/debuggers/inside, rely on.
#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_DEBUGGER_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_DEBUGGER_H_

#include "native/hook/intercept/call.h"

#pragma GCC visibility push(default)
extern "C" {
// A debugger writes a shell pattern here, to stop at the nodes that match.
extern char tfndbg_break_node[256];
// Empty functions for a debugger to put breakpoints on.
void tfndbg_watch_started();
void tfndbg_at_node(const tensorflow::OpKernelContext* context);
void tfndbg_at_birth(const tensorflow::OpKernelContext* context);
}
#pragma GCC visibility pop

namespace tfndbg {

void StopIfNodeIsWanted(const Call& call);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_DEBUGGER_H_
