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
struct PendingCall;
struct CallSite;
class ShardFlags;

// What one watch knows of a kernel call. Check `watch_serial` before using it: while a kernel runs,
// the watch can end and another can take its slot.
struct View {
  Node* node;
  InFlightRecord* in_flight;
  int64_t step;
  uint32_t watch_serial;
  bool recorded;  // false if the filters exclude the call
  bool suspect;   // an input is known to hold a NaN or an infinity, or must be scanned for one
  bool sends_values;
  bool uses_flags;       // if no floating-point flag is raised, its outputs are finite
  bool unread;           // its tensors are on a device, and are not worth a wait
  PendingCall* pending;  // if so, and it is an eager op: it is checked later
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

// The innermost function that is running. Its name is looked up only when a kernel is first seen.
struct FunctionRun {
  tensorflow::FunctionLibraryRuntime* runtime;
  uint64_t handle;
  int64_t step_id;
};

// The call that a thread's work belongs to; all zero if there is none.
struct Origin {
  // The id of the top-level function, whose call number is `step`.
  uint32_t function;
  // Whether a function's results go to a kernel, and not to Python or to a tf.data pipeline.
  bool nested;
  int64_t step;
  // The step_id of the outermost executor. A function that is not inlined gets a step_id of its
  // own.
  int64_t scope;
  Request request;
  FunctionRun run;
  // The innermost kernel call. `call` may dangle, since a pool's task can outlive the kernel that
  // scheduled it.
  uint64_t call_id;
  const Call* call;
  ShardFlags* shards;  // where its tasks report their flags, if those are wanted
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

// From now on, while there is a watch, a pool's task gets the origin of the thread that schedules
// it.
void FollowThreadPools();
// False if another listener has taken our place.
bool FollowsThreadPools();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_ORIGIN_H_
