#include "native/hook/intercept/origin.h"

#include <atomic>

#include "native/hook/intercept/patches.h"
#include "native/hook/watch/active_watches.h"
#include "tsl/platform/tracing.h"
#include "tsl/profiler/lib/profiler_interface.h"

namespace tfndbg {
namespace {

using tsl::profiler::ProfilerInterface;
using tsl::tracing::EventCategory;
using tsl::tracing::EventCollector;

// A pool reports a task's number when the task is scheduled, and again when it starts. In between,
// the origin waits here. A task loses it if this many others are scheduled before it starts.
constexpr size_t kHandoffs = 1 << 13;

struct Handoff {
  std::atomic<uint64_t> task;
  Origin origin;
};

Handoff handoffs[kHandoffs];
thread_local Origin current_origin, interrupted_origin;
// The floating-point flags that the thread had before its task.
thread_local unsigned flags_before_task = 0;

// The pools have room for one collector. Ours stays there, and forwards to the profiler's.
std::atomic<const EventCollector*> running_profiler = nullptr;
thread_local const EventCollector* profiler_of_task = nullptr;

class PoolListener : public EventCollector {
 public:
  void RecordEvent(uint64_t task) const override {
    if (const EventCollector* profiler = running_profiler) profiler->RecordEvent(task);
    if (!AnyWatchInProcess()) return;
    if (current_origin.shards) current_origin.shards->NoteScheduled(current_origin.call_id);
    Handoff& handoff = handoffs[task % kHandoffs];
    handoff.task.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    handoff.origin = current_origin;
    handoff.task.store(task, std::memory_order_release);
  }

  void StartRegion(uint64_t task) const override {
    if ((profiler_of_task = running_profiler)) profiler_of_task->StartRegion(task);
    // A pool whose queue is full runs the task on the thread that schedules it.
    interrupted_origin = current_origin;
    if (!AnyWatchInProcess()) return;
    // The crash handler needs this state, and its signal stack, even if no kernel starts here.
    OwnThreadState();
    const Handoff& handoff = handoffs[task % kHandoffs];
    const Origin origin = handoff.origin;
    std::atomic_thread_fence(std::memory_order_acquire);
    current_origin = handoff.task.load(std::memory_order_relaxed) == task ? origin : Origin{};
    if (current_origin.shards) flags_before_task |= TakeFloatFlags();
  }

  void StopRegion() const override {
    if (ShardFlags* shards = current_origin.shards) {
      const bool raised = RestoreFloatFlags(std::exchange(flags_before_task, 0));
      shards->NoteEnded(current_origin.call_id, raised);
    }
    current_origin = std::exchange(interrupted_origin, {});
    if (profiler_of_task && running_profiler) profiler_of_task->StopRegion();
  }
};

const PoolListener* const listener = new PoolListener;

// A ThreadpoolEventCollector has no fields, so a pointer to its vtable is a whole one.
void** profilers_collector;

// In place of ThreadpoolProfilerInterface's own, whose Start gives up if the pools have a collector
// and whose Stop removes it (xla/tsl/profiler/backends/cpu/threadpool_listener.cc).
absl::Status StartProfile(ProfilerInterface*) {
  FollowThreadPools();
  running_profiler = reinterpret_cast<const EventCollector*>(&profilers_collector);
  return absl::OkStatus();
}

absl::Status StopProfile(ProfilerInterface*) {
  FollowThreadPools();
  running_profiler = nullptr;
  return absl::OkStatus();
}

}  // namespace

Origin& CurrentOrigin() { return current_origin; }

bool FollowsThreadPools() {
  return tsl::tracing::GetEventCollector(EventCategory::kRunClosure) == listener;
}

void FollowThreadPools() {
  if (FollowsThreadPools()) return;
  // A profile may have started before the first watch.
  running_profiler = tsl::tracing::GetEventCollector(EventCategory::kRunClosure);
  tsl::tracing::SetEventCollector(EventCategory::kScheduleClosure, listener);
  tsl::tracing::SetEventCollector(EventCategory::kRunClosure, listener);
  tsl::profiler::threadpool_listener::Activate();
}

void PatchProfiler(Patches& patches) {
  const std::string name = "::tsl::profiler::ThreadpoolProfilerInterface";
  profilers_collector = FindVtable("::tsl::profiler::ThreadpoolEventCollector");
  if (!profilers_collector || !FindVtable(name)) return;
  decltype(&StartProfile) unused;
  patches.Add(name, "Start", &ProfilerInterface::Start, StartProfile, unused);
  patches.Add(name, "Stop", &ProfilerInterface::Stop, StopProfile, unused);
}

}  // namespace tfndbg
