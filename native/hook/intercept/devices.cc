// Puts our functions in the Compute and ComputeAsync slots of TensorFlow's device classes.
#include <array>
#include <thread>
#include <utility>

#include "native/hook/intercept/call.h"
#include "native/hook/intercept/eager_copies.h"
#include "native/hook/intercept/patches.h"
#include "tensorflow/core/platform/unbounded_work_queue.h"

namespace tfndbg {
namespace {

using Done = tf::AsyncOpKernel::DoneCallback;
using ComputeFunction = void (*)(tf::Device*, tf::OpKernel*, tf::OpKernelContext*);
using ComputeAsyncFunction = void (*)(tf::Device*, tf::AsyncOpKernel*, tf::OpKernelContext*, Done);

// Each class has a vtable of its own, even where it inherits both functions. RenamedDevice is left
// out because it forwards to one of these. A wheel lacks the classes of hardware it cannot drive.
constexpr const char* kDeviceClasses[] = {
    "ThreadPoolDevice", "GPUCompatibleCPUDevice", "BaseGPUDevice", "GPUDevice",
    "PluggableDevice",  "NextPluggableDevice",    "XlaDevice",
};
constexpr size_t kClassCount = std::size(kDeviceClasses);

ComputeFunction stock_compute[kClassCount];
ComputeAsyncFunction stock_compute_async[kClassCount];

// A device finishes an async kernel on a stream's thread or on its EventMgr's, and waiting for the
// device there would deadlock.
void OffDeviceThread(std::function<void()> work) {
  static auto* threads = new tf::UnboundedWorkQueue(tf::Env::Default(), "tfndbg");
  threads->Schedule(std::move(work));
}

void Begin(Call& call) {
  NewMirrors::Report();
  const Origin& caller = CurrentOrigin();
  call.origin.scope = caller.nested ? caller.scope : call.context->step_id();
  BeginCall(call);
}

void ComputeWithFlags(ComputeFunction stock, Call& call) {
  ShardFlags& shards = *call.origin.shards;
  shards.Reset(call.origin.call_id);
  const unsigned before = TakeFloatFlags();
  stock(call.device, call.kernel, call.context);
  if (RestoreFloatFlags(before)) {
    call.flags = FlagState::kRaised;
  } else if (CurrentOrigin().shards == &shards && FollowsThreadPools()) {
    // Otherwise, some of its tasks may not have been counted.
    call.flags = shards.state();
  }
}

void Compute(ComputeFunction stock, tf::Device* device, tf::OpKernel* kernel,
             tf::OpKernelContext* context) {
  if (!AnyWatch()) return stock(device, kernel, context);
  Snapshots snapshots;
  Call call{device, kernel, context, &snapshots};
  Begin(call);
  const RunningCall running(call);
  call.origin.shards ? ComputeWithFlags(stock, call) : stock(device, kernel, context);
  EndCall(call);
}

void ComputeAsync(ComputeAsyncFunction stock, tf::Device* device, tf::AsyncOpKernel* kernel,
                  tf::OpKernelContext* context, Done done) {
  if (!AnyWatch()) return stock(device, kernel, context, std::move(done));
  Call call{device, kernel, context};
  Begin(call);
  const Origin caller = CurrentOrigin();
  const RunningCall running(call);
  auto finish = [call, caller, done = std::move(done)]() mutable {
    EndCall(call);
    call.held = nullptr;
    // The executor carries on from here, on whichever thread the kernel finished.
    const Scoped<Origin> origin(CurrentOrigin(), caller);
    done();
  };
  call.held = nullptr;
  if (device->device_type() == tf::DEVICE_CPU)
    return stock(device, kernel, context, std::move(finish));
  stock(device, kernel, context,
        [finish = std::move(finish), own = std::this_thread::get_id()]() mutable {
          std::this_thread::get_id() == own ? finish() : OffDeviceThread(finish);
        });
}

struct Entries {
  ComputeFunction compute;
  ComputeAsyncFunction compute_async;
};

template <size_t... kClass>
std::array<Entries, kClassCount> MakeEntries(std::index_sequence<kClass...>) {
  return {Entries{
      [](tf::Device* device, tf::OpKernel* kernel, tf::OpKernelContext* context) {
        Compute(stock_compute[kClass], device, kernel, context);
      },
      [](tf::Device* device, tf::AsyncOpKernel* kernel, tf::OpKernelContext* context, Done done) {
        ComputeAsync(stock_compute_async[kClass], device, kernel, context, std::move(done));
      }}...};
}

}  // namespace

std::vector<std::string> PatchDevices(Patches& patches) {
  const auto entries = MakeEntries(std::make_index_sequence<kClassCount>());
  std::vector<std::string> found;
  for (size_t i = 0; i < kClassCount; ++i) {
    const std::string name = kDeviceClasses[i];
    if (i > 0 && !FindVtable(name)) continue;
    patches.Add(name, "Compute", &tf::Device::Compute, entries[i].compute, stock_compute[i]);
    patches.Add(name, "ComputeAsync", &tf::Device::ComputeAsync, entries[i].compute_async,
                stock_compute_async[i]);
    found.push_back(name);
  }
  return found;
}

}  // namespace tfndbg
