#include "native/hook/watch/thread_state.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

#include "native/hook/crash/dispositions.h"
#include "native/recorder/slot_list.h"

namespace tfndbg {
namespace {

// A call's id is the number of a ThreadState, followed by this many bits that count its calls.
constexpr int kCallBits = 44;

SlotList<ThreadState> thread_states;
std::atomic<uint64_t> thread_state_count = 0;
std::atomic<bool> anybodys_news = false;
thread_local ThreadState* own_state = nullptr;
thread_local bool thread_muted = false;

const pthread_key_t thread_state_key = [] {
  pthread_key_t key;
  pthread_key_create(&key, [](void* state) {
    own_state = nullptr;
    thread_states.Release(static_cast<ThreadState*>(state));
    TakeBackSignalStack();
  });
  return key;
}();

// The parent's other threads do not exist in a forked child, and may have been busy.
[[maybe_unused]] const int threads_fork_handler = pthread_atfork(nullptr, nullptr, [] {
  thread_states.Abandon();
  own_state = nullptr;
  CurrentOrigin() = {};
  pthread_setspecific(thread_state_key, nullptr);
});

ThreadState& TakeThreadState() {
  ThreadState* state = thread_states.Take();
  if (!state->last_call) state->last_call = ++thread_state_count << kCallBits;
  state->thread = syscall(SYS_gettid);
  state->origin = &CurrentOrigin();
  GiveThreadASignalStack();
  pthread_setspecific(thread_state_key, own_state = state);
  return *state;
}

}  // namespace

ThreadState& OwnThreadState() { return own_state ? *own_state : TakeThreadState(); }

const ThreadState* ExistingThreadState() {
  return static_cast<ThreadState*>(pthread_getspecific(thread_state_key));
}

bool ThreadIsMuted() { return thread_muted; }

bool Mute(bool muted) { return std::exchange(thread_muted, muted); }

uint32_t AskerOf(const Request& request) {
  if (!request.news) return 0;
  return reinterpret_cast<ThreadState*>(reinterpret_cast<char*>(request.news) -
                                        offsetof(ThreadState, news))
      ->thread;
}

void WaitForBusyThreads() {
  for (auto* state = thread_states.first(); state; state = state->next) {
    while (state->busy) std::this_thread::yield();
  }
}

std::atomic<bool>* OwnNews() { return &OwnThreadState().news; }

bool HasNews() {
  return OwnNews()->load(std::memory_order_relaxed) ||
         anybodys_news.load(std::memory_order_relaxed);
}

bool TakeNews() { return int{OwnNews()->exchange(false)} | int{anybodys_news.exchange(false)}; }

void PostNews(const Request& request) { (request.news ? *request.news : anybodys_news) = true; }

}  // namespace tfndbg
