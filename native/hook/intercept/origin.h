// Follows work from the thread that asks for it to the pool threads that do it.
#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_ORIGIN_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_ORIGIN_H_

#include <atomic>
#include <cstdint>
#include <utility>

namespace tensorflow {
class FunctionLibraryRuntime;
}

namespace tfndbg {

constexpr int kMaxWatches = 4;

struct Call;
struct InFlightRecord;
struct Node;
struct CallSite;

// How one watch sees a kernel call. A watch can end, and another take its slot, while a kernel
// runs.
struct View {
  Node* node;
  InFlightRecord* in_flight;
  int64_t step;
  uint32_t watch_serial;
  bool recorded;  // false if the filters passed the call over
  bool suspect;   // an input is known to hold a NaN or an infinity, or has to be looked at
  bool sends_values;
};

// An eager op, as it was before TensorFlow copied its inputs to where it runs.
struct Operation {
  const char* name;
  const char* input_devices[8];
};

// What Python asked for.
struct Request {
  const CallSite* site;
  const Operation* operation;  // null for a function or a session
  std::atomic<bool>* news;     // the asking thread's; see TakeNews
};

// The innermost function that is running. It is resolved to a name only for a new kernel.
struct FunctionRun {
  tensorflow::FunctionLibraryRuntime* runtime;
  uint64_t handle;
  int64_t step_id;
};

// On whose behalf a thread is working; all zero for nobody's.
struct Origin {
  // The top-level call.
  uint32_t function;
  // Whether a function's results go to a kernel, and not to Python or to a tf.data pipeline.
  bool nested;
  int64_t step;
  // The step_id of the outermost executor. A function that is not inlined gets a step_id of its own.
  int64_t scope;
  Request request;
  FunctionRun run;
  // The innermost kernel call. `call` may dangle: a pool's task can outlive the kernel that gave
  // it.
  uint64_t call_id;
  const Call* call;
  View views[kMaxWatches];
};

Origin& CurrentOrigin();

// Gives a variable a value until the end of the scope.
template <typename Value>
class Scoped {
 public:
  Scoped(Value& variable, const Value& value)
      : variable_(variable), saved_(std::exchange(variable, value)) {}
  ~Scoped() { variable_ = saved_; }

 private:
  Value& variable_;
  const Value saved_;
};

// Returns false while TensorFlow's profiler holds the pools' one listener.
bool FollowThreadPools();
void StopFollowingThreadPools();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_ORIGIN_H_
