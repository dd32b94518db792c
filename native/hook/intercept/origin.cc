#include "native/hook/intercept/origin.h"

#include <atomic>

#include "tsl/platform/tracing.h"

namespace tfndbg {
namespace {

using tsl::tracing::EventCategory;

// A pool numbers each task as it is scheduled, and gives the number again as it starts. A task
// that waits while this many others are scheduled loses its origin.
constexpr size_t kHandoffs = 1 << 13;

struct Handoff {
  std::atomic<uint64_t> task;
  Origin origin;
};

Handoff handoffs[kHandoffs];
thread_local Origin current_origin, interrupted_origin;

class PoolListener : public tsl::tracing::EventCollector {
 public:
  void RecordEvent(uint64_t task) const override {
    Handoff& handoff = handoffs[task % kHandoffs];
    handoff.task.store(0, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_release);
    handoff.origin = current_origin;
    handoff.task.store(task, std::memory_order_release);
  }

  void StartRegion(uint64_t task) const override {
    // A pool whose queue is full runs the task on the thread that schedules it.
    interrupted_origin = current_origin;
    const Handoff& handoff = handoffs[task % kHandoffs];
    const Origin origin = handoff.origin;
    std::atomic_thread_fence(std::memory_order_acquire);
    current_origin = handoff.task.load(std::memory_order_relaxed) == task ? origin : Origin{};
  }

  void StopRegion() const override { current_origin = std::exchange(interrupted_origin, {}); }
};

const PoolListener* const listener = new PoolListener;

void SetListener(const tsl::tracing::EventCollector* collector) {
  tsl::tracing::SetEventCollector(EventCategory::kScheduleClosure, collector);
  tsl::tracing::SetEventCollector(EventCategory::kRunClosure, collector);
}

}  // namespace

Origin& CurrentOrigin() { return current_origin; }

bool FollowThreadPools() {
  if (auto* holder = tsl::tracing::GetEventCollector(EventCategory::kRunClosure)) {
    return holder == listener;
  }
  SetListener(listener);
  tsl::profiler::threadpool_listener::Activate();
  return true;
}

// The pools stay switched on, so that a task under way still reaches StopRegion.
void StopFollowingThreadPools() {
  if (tsl::tracing::GetEventCollector(EventCategory::kRunClosure) == listener) SetListener(nullptr);
}

}  // namespace tfndbg
