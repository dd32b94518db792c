// What the hook keeps for each thread that it has seen.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_THREAD_STATE_H_
#define TFNDBG_NATIVE_HOOK_WATCH_THREAD_STATE_H_

#include <atomic>

#include "native/guard/checks.h"
#include "native/hook/watch/watch.h"

namespace tfndbg {

// The node whose kernel constructor or shape function a thread is in.
struct NodeSetup {
  const tf::NodeDef* definition;
  const char* field;  // the key under which a crash record names the node
};

// Never freed: a new thread takes over the state of one that has ended.
struct alignas(64) ThreadState {
  // Set while the thread uses a watch, and never while a kernel runs, since one can block for ever.
  std::atomic<bool> busy = false;
  std::atomic<bool> news = false;  // see TakeNews
  uint32_t thread = 0;
  uint64_t last_call = 0;
  // The thread's CurrentOrigin(), for the crash handler.
  const Origin* origin = nullptr;
  NodeSetup setup = {};
  const guard::Violation* violation = nullptr;  // why the thread is aborting
  struct {
    uint32_t watch_serial;
    Watch::Writer* writer;
  } writers[kMaxWatches] = {};
  ShardFlags shards;
};

// The first call on a thread also gives it a signal stack.
ThreadState& OwnThreadState();
// Null if the thread has none. Safe in a signal handler, where a thread_local is not: in a library
// that was loaded with dlopen, reading one can call malloc.
const ThreadState* ExistingThreadState();

bool ThreadIsMuted();
// The thread that waits for the request, or zero.
uint32_t AskerOf(const Request& request);
// Returns once every thread has been seen with `busy` clear.
void WaitForBusyThreads();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_THREAD_STATE_H_
