#include "native/swap/races/shards.h"

#include <functional>
#include <thread>

#include "native/abi/vtable.h"
#include "native/swap/races/fibers.h"
#include "native/swap/races/tsan.h"
#include "tsl/platform/env.h"
#include "tsl/platform/threadpool.h"
#include "unsupported/Eigen/CXX11/ThreadPool"

namespace tfndbg::races {
namespace {

using Pool = Eigen::ThreadPoolInterface;

// The key to which a pool's tasks release. It must outlive the pool.
const void* KeyOfPool(const void* pool) {
  static char keys[1021];
  return &keys[reinterpret_cast<uintptr_t>(pool) % sizeof keys];
}

// The code that answers for the closure's type was compiled with the closure.
bool IsWheels(const std::function<void()>& closure) {
  return !EntersRebuiltCode([&] { closure.target_type(); });
}

template <typename Closure>
bool IsWheels(const Closure&) {
  return false;
}

// Where a task of the wheel's is to report its callbacks. See Activity.
Progress* CallbacksOfCaller() {
  Activity& activity = CurrentActivity();
  if (activity.reports_to && !activity.frames) return activity.reports_to;
  if (!activity.callbacks) activity.callbacks = activity.call->NewProgress();
  return activity.callbacks;
}

template <typename Closure>
Closure OnOwnFiber(Closure closure, const void* pool) {
  Progress* const listener = IsWheels(closure) ? CallbacksOfCaller() : nullptr;
  if (!listener) CurrentCall()->Note(kSplit);
  auto task = std::make_shared<Closure>(std::move(closure));
  Release(task.get());
  return [task, pool, listener, call = CurrentCall()->shared_from_this()] {
    RunOnFiber(*call, Role::kShard, task.get(), [&] {
      CurrentActivity().reports_to = listener;
      (*task)();
      // The destructors of what it captured are rebuilt code too.
      *task = nullptr;
      Release(KeyOfPool(pool));
    });
  };
}

// Replaces a virtual function that takes a closure to run on another thread.
template <auto kMember>
struct Scheduler;

template <typename Class, typename Closure, typename... Rest,
          void (Class::*kMember)(Closure, Rest...)>
struct Scheduler<kMember> {
  static void Patch(Class* model) {
    void** slot = VtableOf(model) + VtableIndex(kMember);
    stock = reinterpret_cast<decltype(stock)>(*slot);
    PatchVtable(slot, Schedule);
  }

  static void Schedule(Class* pool, Closure closure, Rest... rest) {
    if (!CurrentCall()) return stock(pool, std::move(closure), rest...);
    Closure task = OnOwnFiber(std::move(closure), pool);
    const ScopedActivity wheels_work;
    const IgnoreLocks ignore;
    stock(pool, std::move(task), rest...);
  }

  static inline void (*stock)(Class*, Closure, Rest...);
};

int (*stock_thread_id)(const Pool*);

int CurrentThreadId(const Pool* pool) {
  FollowThread();
  return stock_thread_id(pool);
}

// The wheel splits the work and waits for it, both out of TSAN's sight. `split` calls it.
template <typename... Worker, typename Split>
void RunShards(const std::function<void(int64_t, int64_t, Worker...)>& work, Split split) {
  Call* call = CurrentCall();
  if (!call) return split(work);
  // On the heap, where TSAN forgets a key when it is freed.
  struct Keys {
    char start, end;
  };
  const auto keys = std::make_unique<Keys>();
  std::atomic<int> shards = 0;
  Release(&keys->start);
  {
    const ScopedActivity wheels_work;
    const IgnoreLocks ignore;
    split([&](int64_t first, int64_t last, Worker... worker) {
      if (++shards == 2) call->Note(kSplit);
      RunOnFiber(*call, Role::kShard, &keys->start, [&] {
        if (sizeof...(worker)) FollowThread();
        work(first, last, worker...);
        Release(&keys->end);
      });
    });
  }
  Acquire(&keys->end);
}

using Work = std::function<void(int64_t, int64_t)>;
using WorkWithId = std::function<void(int64_t, int64_t, int)>;
using ThreadBody = std::unique_ptr<std::thread::_State>;

struct CheckedThread : std::thread::_State {
  void _M_run() override {
    if (call) std::exchange(call, nullptr)->Name(__tsan_get_current_fiber(), "thread");
    CheckThisThread();
    body->_M_run();
  }

  ThreadBody body;
  std::shared_ptr<Call> call;
};

}  // namespace

void FollowTasks() {
  // All of TensorFlow's pools share one class, and so one vtable.
  const tsl::thread::ThreadPool model(tsl::Env::Default(), "tfndbg", 1);
  Pool* pool = model.AsEigenThreadPool();
  Scheduler<&Pool::Schedule>::Patch(pool);
  Scheduler<&Pool::ScheduleWithHint>::Patch(pool);
  Scheduler<&tsl::Env::SchedClosure>::Patch(tsl::Env::Default());
  void** slot = VtableOf(pool) + VtableIndex(&Pool::CurrentThreadId);
  stock_thread_id = reinterpret_cast<decltype(stock_thread_id)>(*slot);
  PatchVtable(slot, CurrentThreadId);
}

// builder/tsan_wrappers.py says which functions each of these wraps. `real` is that function.

TFNDBG_EXPORT void tfndbg_tsan_shard(long most, long pool, long total, long cost, const Work& work,
                                     void (*real)(long, long, long, long, Work)) {
  RunShards(work, [&](const Work& each) { real(most, pool, total, cost, each); });
}

TFNDBG_EXPORT void tfndbg_tsan_sharder(long total, long cost, const Work& work, long runner,
                                       long most,
                                       void (*real)(long, long, const Work&, long, long)) {
  RunShards(work, [&](const Work& each) { real(total, cost, each, runner, most); });
}

TFNDBG_EXPORT void tfndbg_tsan_parallel_for(long pool, long total, long cost, const Work& work,
                                            long, void (*real)(long, long, long, const Work&)) {
  RunShards(work, [&](const Work& each) { real(pool, total, cost, each); });
}

TFNDBG_EXPORT void tfndbg_tsan_parallel_for_with_id(long pool, long total, long cost,
                                                    const WorkWithId& work, long,
                                                    void (*real)(long, long, long,
                                                                 const WorkWithId&)) {
  RunShards(work, [&](const WorkWithId& each) { real(pool, total, cost, each); });
}

TFNDBG_EXPORT void tfndbg_tsan_destroy_pool(tsl::thread::ThreadPool* pool, long, long, long, long,
                                            void (*real)(void*)) {
  const void* key = KeyOfPool(pool->AsEigenThreadPool());
  real(pool);
  Acquire(key);
}

// TSAN sees a real thread start and end, so it needs no fiber.
TFNDBG_EXPORT void tfndbg_tsan_start_thread(std::thread* thread, ThreadBody& body, long depend,
                                            long, long,
                                            void (*real)(std::thread*, ThreadBody, long)) {
  auto checked = std::make_unique<CheckedThread>();
  checked->body = std::move(body);
  if (Call* call = CurrentCall()) {
    call->Note(kSplit);
    checked->call = call->shared_from_this();
  }
  real(thread, std::move(checked), depend);
}

}  // namespace tfndbg::races
