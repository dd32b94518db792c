#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_CALL_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_CALL_H_

#include "native/hook/intercept/origin.h"
#include "native/hook/watch/float_flags.h"
#include "native/hook/watch/snapshots.h"
#include "native/recorder/format.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tensorflow {
class ImmediateExecutionOperation;
}

namespace tfndbg {

namespace tf = ::tensorflow;

class HeldStep;
struct HeldVariable;

// One run of one kernel.
struct Call {
  tf::Device* device;
  tf::OpKernel* kernel;
  tf::OpKernelContext* context;
  Snapshots* snapshots = nullptr;  // none for an async kernel
  int64_t start_ns = 0;
  uint32_t asker = 0;  // the Python thread that waits for it, if one does
  // These three are the caller's; `origin` is what the kernel gives to work of its own.
  bool nested = false;
  Request request = {};
  FunctionRun run = {};
  Origin origin = {};
  // The floating-point flags of the kernel and its tasks, if `origin.shards` asked for them.
  FlagState flags = FlagState::kUnknown;
  // For a call that is inspected after it is over, by input slot. See HeldCall.
  const std::vector<HeldVariable>* held_variables = nullptr;
  // For a compiled kernel on the CPU. Watches share it.
  std::shared_ptr<HeldStep> held;
};

// A copy that no kernel made. A null device is the CPU.
struct TensorCopy {
  const tf::Tensor &from, &to;
  const tf::Device *from_device, *to_device;
};

// A stage of a tf.data pipeline that returned an error in place of an element.
struct FailedStage {
  const void* dataset;
  std::string_view op;
  std::string_view path;  // the stages from the root of the pipeline to this one
  int64_t elements;       // how many it had given, or -1
  const absl::Status& status;
};

// Makes the call the thread's origin, and so that of the tasks it gives to a pool.
class RunningCall {
 public:
  explicit RunningCall(Call& call) : call_(call), origin_(CurrentOrigin(), call.origin) {}
  // Whoever still points at the call can then tell that it is over.
  ~RunningCall() { __atomic_store_n(&call_.origin.call, nullptr, __ATOMIC_RELAXED); }

 private:
  Call& call_;
  Scoped<Origin> origin_;
};

// Null if that call is over, or there is none.
inline const Call* RunningCallOf(const Origin& origin) {
  const Call* call = origin.call;
  const bool running = call && call->origin.call == call && call->origin.call_id == origin.call_id;
  return running ? call : nullptr;
}

// False also on a muted thread.
bool AnyWatch();
void BeginCall(Call& call);
void EndCall(const Call& call);
// Around the function that the thread's step calls. See DeviceSteps.
void HoldStep(const tf::ImmediateExecutionOperation& function);
void CheckStep();
void FollowCopy(const TensorCopy& copy);
void RecordFailedStage(const FailedStage& stage);
bool MayBeBad(const tf::Tensor& tensor);

std::atomic<bool>* OwnNews();
bool HasNews();
// For the thread that made the request, or for any if there is none.
void PostNews(const Request& request);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_CALL_H_
