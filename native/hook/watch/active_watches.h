// The process's watches, and how other threads reach them while Python starts and stops them.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_ACTIVE_WATCHES_H_
#define TFNDBG_NATIVE_HOOK_WATCH_ACTIVE_WATCHES_H_

#include <atomic>
#include <mutex>

#include "native/hook/watch/thread_state.h"
#include "native/hook/watch/watch.h"

namespace tfndbg {

// StopWatch clears a slot, and frees its watch once no thread can be using it. So a watch may be
// used in ForEachWatch, or by the holder of either WatchesMutex() or the crash lock.
extern std::atomic<Watch*> watches[kMaxWatches];
std::mutex& WatchesMutex();
// Unlike AnyWatch, it ignores muting, and is safe in a signal handler.
bool AnyWatchInProcess();

// Visits the watches that still work, each with this thread's writer. Takes no lock.
template <typename Visit>
void ForEachWatch(ThreadState& state, Visit visit) {
  // This can nest: TensorFlow may log while a watch is calling it.
  const bool was_busy = state.busy.exchange(true);
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    Watch* watch = watches[slot].load();
    if (!watch) continue;
    watch->FailIfTruncated();
    if (watch->failed()) continue;
    try {
      auto& own = state.writers[slot];
      if (own.watch_serial != watch->serial()) own = {watch->serial(), watch->NewWriter()};
      visit(slot, *watch, *own.writer);
    } catch (const std::exception& error) {
      watch->Fail(error.what());
    }
  }
  state.busy.store(was_busy, std::memory_order_release);
}

// The caller holds WatchesMutex() or the crash lock.
template <typename Visit>
void ForEachWatchLocked(Visit visit) {
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    if (Watch* watch = watches[slot]) visit(slot, *watch);
  }
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_ACTIVE_WATCHES_H_
