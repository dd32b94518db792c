// Numbers the top-level calls of each function and session. EnterStep and LeaveStep are in hook.h.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_STEPS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_STEPS_H_

#include "native/hook/watch/watch.h"

namespace tfndbg {

// Tells a new watch the names of the functions that already have ids. Needs WatchesMutex().
void NameFunctions(Watch& watch);
// Once the last watch has stopped. Needs WatchesMutex().
void RestartStepNumbers();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_STEPS_H_
