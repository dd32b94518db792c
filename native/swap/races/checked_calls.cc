// Runs each call of a rebuilt kernel on a fiber, and notes what could be checked for each op.
#include "native/swap/checked_calls.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>
#include <tuple>

#include "native/swap/races/fibers.h"
#include "native/swap/races/overlap.h"
#include "native/swap/races/shards.h"
#include "native/swap/races/tsan.h"

namespace tfndbg::races {
namespace {

namespace tf = ::tensorflow;
using Done = tf::AsyncOpKernel::DoneCallback;

struct Tables {
  std::mutex mutex;
  std::map<std::string, std::atomic<int>> coverage;
  // By thread and kernel. The hash of the node's name tells apart kernels that reuse an address.
  std::map<std::tuple<long, const void*, size_t>, uint64_t> calls;
};

Tables& tables = *new Tables;
std::atomic<uint64_t> calls_started = 0, calls_in_flight = 0;

// TSAN stops following locks in the child of a process that has threads.
bool is_forked = false;
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

class CallInFlight {
 public:
  CallInFlight(const tf::OpKernel& kernel, const tf::OpKernelContext& context) {
    const IgnoreLocks ignore;
    const std::lock_guard lock(tables.mutex);
    number_ = ++calls_started;
    if (number_ == 1) FollowTasks();
    call_ = std::make_shared<Call>(kernel.type_string(), number_,
                                   tables.coverage[kernel.type_string()]);
    call_->Note(kRan);
    if (calls_in_flight++ > 0) call_->Note(kOverlapped);
    const auto* workers = context.device()->tensorflow_cpu_worker_threads();
    if (workers->num_threads > 1) call_->Note(kSeveralThreads);
    const size_t name = std::hash<std::string>()(kernel.name());
    const uint64_t count = ++tables.calls[{syscall(SYS_gettid), &kernel, name}];
    // Waiting takes about a millisecond, so only the 1st, 2nd, 4th, 8th... call does.
    waits_ = (count & (count - 1)) == 0;
  }

  void Run(absl::FunctionRef<void()> compute) {
    // A kernel may run a function, whose kernels then come after what it has done so far.
    if (CurrentCall()) Release(call_.get());
    RunOnFiber(*call_, Role::kCall, call_.get(), compute);
  }

  void End() {
    if (waits_) WaitForOtherThreads();
    if (calls_started != number_) call_->Note(kOverlapped);
    --calls_in_flight;
    Publish();
  }

 private:
  uint64_t number_;
  bool waits_;
  std::shared_ptr<Call> call_;
};

// It ends when ComputeAsync has returned and its callback has been called, in either order. Only
// then is the executor told, since the next kernel must be ordered after both.
struct AsyncCall : CallInFlight {
  using CallInFlight::CallInFlight;

  bool EndIfLast() {
    CatchUp();
    Release(&unfinished);
    if (--unfinished > 0) return false;
    Acquire(&unfinished);
    End();
    return true;
  }

  void TellExecutor() {
    const ScopedActivity wheels_work;
    std::exchange(done, nullptr)();
  }

  std::atomic<int> unfinished = 2;
  Done done;
};

}  // namespace

TFNDBG_EXPORT void tfndbg_tsan_compute(ComputeFunction compute, tf::OpKernel* kernel,
                                       tf::OpKernelContext* context) {
  if (is_forked) return compute(kernel, context);
  CallInFlight call(*kernel, *context);
  call.Run([&] {
    compute(kernel, context);
    CatchUp();
    call.End();
  });
}

TFNDBG_EXPORT void tfndbg_tsan_compute_async(ComputeAsyncFunction compute,
                                             tf::AsyncOpKernel* kernel,
                                             tf::OpKernelContext* context, Done done) {
  if (is_forked) return compute(kernel, context, std::move(done));
  const auto call = std::make_shared<AsyncCall>(*kernel, *context);
  call->done = std::move(done);
  bool has_ended = false;
  call->Run([&] {
    compute(kernel, context, [call] {
      if (call->EndIfLast()) call->TellExecutor();
    });
    has_ended = call->EndIfLast();
  });
  if (has_ended) call->TellExecutor();
}

TFNDBG_EXPORT tf::OpKernel* tfndbg_tsan_construct(const CreateKernel& create,
                                                  tf::OpKernelConstruction* construction) {
  const ScopedActivity wheels_work;
  return create(construction);
}

TFNDBG_EXPORT int tfndbg_tsan_coverage(const char* op) {
  if (is_forked) return kForked;
  const IgnoreLocks ignore;
  const std::lock_guard lock(tables.mutex);
  return tables.coverage[op];
}

}  // namespace tfndbg::races
