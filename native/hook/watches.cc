// The process's watches, and how kernel threads reach them while Python starts and stops them.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

#include "native/hook/watch.h"

namespace tfndbg {
namespace {

// A thread's state. Lanes are never freed: a new thread takes over that of one that has ended.
struct alignas(64) Lane {
  // Set while the thread uses a watch, and never while a kernel runs, since one can block for ever.
  std::atomic<bool> busy = false;
  bool taken = true;
  uint32_t thread = 0;
  uint64_t last_call = 0;
  struct {
    uint64_t watch_serial;
    Watch::Writer* writer;
  } writers[kMaxWatches] = {};
};

struct Function {
  uint32_t id;
  int64_t calls;
};

struct Shared {
  std::mutex mutex;
  std::list<Lane> lanes;
  std::map<std::string, Function> functions;
  bool told_of_profiler = false;
};

Shared* shared = new Shared;
uint64_t last_serial = 0;
std::atomic<Watch*> watches[kMaxWatches];
std::atomic<int> watch_count = 0;
thread_local Lane* own_lane = nullptr;

const pthread_key_t lane_key = [] {
  pthread_key_t key;
  pthread_key_create(&key, [](void* lane) {
    std::lock_guard lock(shared->mutex);
    static_cast<Lane*>(lane)->taken = false;
    own_lane = nullptr;
  });
  return key;
}();

// A forked child must not write to its parent's files, and inherits locks that nobody will release.
// It abandons everything; Python then starts watches of its own.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  shared = new Shared;
  for (auto& watch : watches) watch = nullptr;
  watch_count = 0;
  own_lane = nullptr;
  CurrentOrigin() = {};
  pthread_setspecific(lane_key, nullptr);
});

Lane& TakeLane() {
  constexpr int kCallBits = 44;
  std::lock_guard lock(shared->mutex);
  auto& lanes = shared->lanes;
  auto lane = std::find_if(lanes.begin(), lanes.end(), [](auto& lane) { return !lane.taken; });
  if (lane == lanes.end()) {
    lane = lanes.emplace(lanes.end());
    lane->last_call = lanes.size() << kCallBits;
  }
  lane->taken = true;
  lane->thread = syscall(SYS_gettid);
  own_lane = &*lane;
  pthread_setspecific(lane_key, own_lane);
  return *lane;
}

Lane& OwnLane() { return own_lane ? *own_lane : TakeLane(); }

// StopWatch clears the slot and then waits for `busy` to fall, so a watch seen here stays alive.
template <typename Visit>
void ForEachWatch(Lane& lane, Visit visit) {
  lane.busy.store(true);
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    Watch* watch = watches[slot].load();
    if (!watch || watch->failed()) continue;
    try {
      auto& own = lane.writers[slot];
      if (own.watch_serial != watch->serial()) own = {watch->serial(), watch->NewWriter()};
      visit(slot, *watch, *own.writer);
    } catch (const std::exception& error) {
      watch->Fail(error.what());
    }
  }
  lane.busy.store(false, std::memory_order_release);
}

CallKey KeyOf(const Origin& origin, const Lane& lane, int64_t time_ns) {
  return {origin.call_id, time_ns, origin.step, origin.function, 0, lane.thread, 0};
}

void NameFunction(Watch& watch, const std::string& name, const Function& function) {
  watch.table().AppendFields(RecordType::kFunction, function.id, Fields().Add("name", name));
}

// The caller holds the mutex.
template <typename Visit>
void ForEachWatchLocked(Visit visit) {
  for (auto& slot : watches) {
    if (Watch* watch = slot) visit(*watch);
  }
}

Watch& WatchAt(int handle) {
  Watch* watch = handle >= 0 && handle < kMaxWatches ? watches[handle].load() : nullptr;
  if (!watch) throw std::invalid_argument("no such watch");
  return *watch;
}

}  // namespace

bool AnyWatch() { return watch_count.load(std::memory_order_relaxed) > 0; }

void BeginCall(Call& call) {
  Lane& lane = OwnLane();
  const Origin& caller = CurrentOrigin();
  call.origin = {caller.function, caller.step, ++lane.last_call, &call};
  ForEachWatch(lane, [&](int slot, Watch& watch, Watch::Writer& writer) {
    call.origin.views[slot] = watch.Begin(call, writer);
  });
  call.start_ns = MonotonicNanoseconds();
}

void EndCall(const Call& call) {
  const int64_t end_ns = MonotonicNanoseconds();
  Lane& lane = OwnLane();
  const auto iteration = std::max<int64_t>(call.context->frame_iter().iter_id, 0);
  CallKey key = KeyOf(call.origin, lane, call.start_ns);
  key.iteration = iteration;
  ForEachWatch(lane, [&](int slot, Watch& watch, Watch::Writer& writer) {
    const View& view = call.origin.views[slot];
    if (view.watch_serial == watch.serial() && view.recorded) {
      watch.End(call, view, key, end_ns, writer);
    }
  });
}

std::string RecordProbe(const std::string& place, const std::string& text) {
  const Origin& origin = CurrentOrigin();
  Lane& lane = OwnLane();
  std::string context;
  ForEachWatch(lane, [&](int slot, Watch& watch, Watch::Writer& writer) {
    const View& view = origin.views[slot];
    const CallKey key = watch.Locate(KeyOf(origin, lane, MonotonicNanoseconds()), view);
    writer.probes.Write(ProbeRecord{0, key, sizeof(ProbeRecord)},
                        Fields().Add("place", place).Add("text", text).bytes());
    if (!key.node) return;
    context = " " + view.node->name + (key.step ? " step " + std::to_string(key.step) : "");
  });
  return context;
}

void RecordInterruption() {
  const Origin& origin = CurrentOrigin();
  const Call* call = origin.call;
  const bool running = call && call->origin.call == call && call->origin.call_id == origin.call_id;
  Lane& lane = OwnLane();
  ForEachWatch(lane, [&](int slot, Watch& watch, Watch::Writer&) {
    watch.Interrupt(running ? call : nullptr, origin.views[slot],
                    KeyOf(origin, lane, MonotonicNanoseconds()));
  });
}

int StartWatch(WatchOptions options) {
  std::lock_guard lock(shared->mutex);
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    if (watches[slot]) continue;
    auto* watch = new Watch(std::move(options), ++last_serial);
    for (const auto& [name, function] : shared->functions) NameFunction(*watch, name, function);
    watches[slot] = watch;
    ++watch_count;
    FollowThreadPools();
    return slot;
  }
  throw std::length_error("at most " + std::to_string(kMaxWatches) + " watches can run at once");
}

void StopWatch(int handle) {
  std::lock_guard lock(shared->mutex);
  std::unique_ptr<Watch> watch(&WatchAt(handle));
  watches[handle] = nullptr;
  for (const Lane& lane : shared->lanes) {
    while (lane.busy) std::this_thread::yield();
  }
  if (--watch_count > 0) return;
  StopFollowingThreadPools();
  // Ids stay: a call that began under this watch may still be running under the next.
  for (auto& [name, function] : shared->functions) function.calls = 0;
  shared->told_of_profiler = false;
}

int64_t MarkStep(int handle) {
  std::lock_guard lock(shared->mutex);
  return WatchAt(handle).MarkStep();
}

bool EnterStep(const std::string& name) {
  if (!AnyWatch() || CurrentOrigin().function) return false;
  std::lock_guard lock(shared->mutex);
  const uint32_t next_id = shared->functions.size() + 1;
  const auto added = shared->functions.try_emplace(name, Function{next_id, 0});
  Function& function = added.first->second;
  if (added.second) ForEachWatchLocked([&](Watch& watch) { NameFunction(watch, name, function); });
  if (!FollowThreadPools() && !std::exchange(shared->told_of_profiler, true)) {
    ForEachWatchLocked([](Watch& watch) {
      watch.table().Note("step numbers on pool threads while TensorFlow's profiler ran");
    });
  }
  CurrentOrigin().function = function.id;
  CurrentOrigin().step = ++function.calls;
  return true;
}

void LeaveStep() { CurrentOrigin().step = CurrentOrigin().function = 0; }

}  // namespace tfndbg
