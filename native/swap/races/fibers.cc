#include "native/swap/races/fibers.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "native/swap/races/tsan.h"

namespace tfndbg::races {
namespace {

// TSAN can tell only 256 threads and fibers apart at a time.
constexpr size_t kMostKeptFibers = 128;

struct ThreadState {
  Activity activity;
  // The deepest frame that TSAN may remember an access to.
  uintptr_t deepest_frame = UINTPTR_MAX;
  uintptr_t stack_limit = 0;
  uint64_t functions_entered = 0;
  int running_fibers = 0;
  bool has_run_fiber = false;
};
// It is read at every function call. Its address is also the key that FollowThread acquires.
__attribute__((tls_model("initial-exec"))) thread_local ThreadState this_thread;

Progress ends = 0;

void Advance(Progress& progress) {
  Release(&progress);
  ++progress;
}

void Follow(const Progress& progress, uint64_t& seen) {
  const uint64_t count = progress;
  if (std::exchange(seen, count) != count) Acquire(&progress);
}

uintptr_t StackLimit() {
  if (this_thread.stack_limit) return this_thread.stack_limit;
  const IgnoreLocks ignore;
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 0;
  void* start;
  size_t size;
  pthread_attr_getstack(&attributes, &start, &size);
  pthread_attr_destroy(&attributes);
  return this_thread.stack_limit = reinterpret_cast<uintptr_t>(start);
}

// The fibers of a thread share its stack, and would seem to race on their dead local variables.
void ForgetStackBelow(const void* frame) {
  const auto end = reinterpret_cast<uintptr_t>(frame);
  const uintptr_t start = std::max(std::exchange(this_thread.deepest_frame, end), StackLimit());
  if (start < end) ForgetAccesses(start, end);
}

// TSAN keeps a signal with the fiber that it interrupted, until that calls into the C library.
void DeliverPendingSignals() {
  sigset_t unused;
  sigemptyset(&unused);
}

void SwitchTo(void* fiber) {
  Release(&this_thread);
  DeliverPendingSignals();
  __tsan_switch_to_fiber(fiber, __tsan_switch_to_fiber_no_sync);
}

void* NewFiber() {
  // Or else it would be ordered after all that this thread happens to have seen.
  const IgnoreLocks ignore;
  return __tsan_create_fiber(0);
}

// Keeps the locals of `body` below the frame of RunOnFiber.
__attribute__((noinline)) void RunInOwnFrame(absl::FunctionRef<void()> body) { body(); }

}  // namespace

Call::~Call() {
  for (void* fiber : fibers_) __tsan_destroy_fiber(fiber);
}

void Call::Name(void* fiber, const char* role) const {
  char name[64];
  snprintf(name, sizeof name, "%s %lu %s", role, number_, op_.c_str());
  __tsan_set_fiber_name(fiber, name);
}

void Call::DestroyLater(void* fiber) {
  const IgnoreLocks ignore;
  const std::lock_guard lock(mutex_);
  fibers_.push_back(fiber);
  if (fibers_.size() <= kMostKeptFibers) return;
  __tsan_destroy_fiber(fibers_.front());
  fibers_.pop_front();
}

Progress* Call::NewProgress() {
  const IgnoreLocks ignore;
  const std::lock_guard lock(mutex_);
  return &progress_.emplace_back(0);
}

ScopedActivity::ScopedActivity(Activity activity)
    : outer_(std::exchange(this_thread.activity, activity)) {}

ScopedActivity::~ScopedActivity() {
  this_thread.activity = outer_;
  // Other fibers may have run on this thread meanwhile.
  if (std::exchange(this_thread.activity.follows_thread, false)) FollowThread();
}

Activity& CurrentActivity() { return this_thread.activity; }

bool EntersRebuiltCode(absl::FunctionRef<void()> probe) {
  const uint64_t before = this_thread.functions_entered;
  probe();
  return this_thread.functions_entered != before;
}

void CheckThisThread() { this_thread.activity.is_checked = true; }

__attribute__((noinline)) void RunOnFiber(Call& call, Role role, const void* start,
                                          absl::FunctionRef<void()> body) {
  const void* frame = __builtin_frame_address(0);
  // TSAN pretends that a new thread has written to all of its stack, which the fiber is to use.
  const bool* thread_start = &this_thread.has_run_fiber;
  if (!std::exchange(this_thread.has_run_fiber, true)) Release(thread_start);
  const ScopedActivity activity({&call, true, role == Role::kShard});
  void *outer = __tsan_get_current_fiber(), *fiber = NewFiber();
  call.Name(fiber, role == Role::kShard ? "shard" : "call");
  ForgetStackBelow(frame);
  SwitchTo(fiber);
  ++this_thread.running_fibers;
  const absl::Cleanup leave = [&] {
    --this_thread.running_fibers;
    SwitchTo(outer);
    ForgetStackBelow(frame);
    call.DestroyLater(fiber);
  };
  Acquire(thread_start);
  Acquire(start);
  RunInOwnFrame(body);
}

void Publish() { Advance(ends); }

void CatchUp() {
  Activity& activity = this_thread.activity;
  Follow(ends, activity.ends_seen);
  if (activity.callbacks) Follow(*activity.callbacks, activity.callbacks_seen);
}

void FollowThread() {
  Activity& activity = this_thread.activity;
  if (!activity.call || std::exchange(activity.follows_thread, true)) return;
  if (activity.is_shard) activity.call->Note(kPerThreadState);
  Acquire(&this_thread);
}

// Every rebuilt function starts and ends with these.
TFNDBG_EXPORT void tfndbg_tsan_enter(void* caller) {
  Activity& activity = this_thread.activity;
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  this_thread.deepest_frame = std::min(this_thread.deepest_frame, frame);
  ++this_thread.functions_entered;
  // Not only when a call starts: it may later take over a buffer that another has finished with.
  if (activity.is_checked) CatchUp();
  if (activity.frames++ == 0 && !activity.is_checked) __tsan_ignore_thread_begin();
  __tsan_func_entry(caller);
}

TFNDBG_EXPORT void tfndbg_tsan_exit() {
  __tsan_func_exit();
  Activity& activity = this_thread.activity;
  if (activity.callbacks) CatchUp();
  if (--activity.frames > 0) return;
  if (!activity.is_checked) {
    __tsan_ignore_thread_end();
    // It may hand on what a checked thread gave it. A fiber is published only when its call ends.
    if (!this_thread.running_fibers) Publish();
  } else if (activity.reports_to) {
    activity.call->Note(kSplit);
    Advance(*activity.reports_to);
  }
}

TFNDBG_EXPORT void* tfndbg_tsan_thread_local(void* variable, long, long, long, long,
                                             void* (*real)(void*)) {
  FollowThread();
  return real(variable);
}

// TSAN's own checks in the C library are off, since it cannot tell our calls from the wheel's.
TFNDBG_EXPORT void* tfndbg_tsan_copy(void* to, const void* from, size_t size) {
  if (this_thread.activity.is_checked) {
    __tsan_read_range_pc(from, size, __builtin_return_address(0));
    __tsan_write_range_pc(to, size, __builtin_return_address(0));
  }
  return memmove(to, from, size);
}

TFNDBG_EXPORT void* tfndbg_tsan_fill(void* to, int byte, size_t size) {
  if (this_thread.activity.is_checked) __tsan_write_range_pc(to, size, __builtin_return_address(0));
  return memset(to, byte, size);
}

}  // namespace tfndbg::races
