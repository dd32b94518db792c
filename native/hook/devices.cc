// Puts our functions in the Compute and ComputeAsync slots of TensorFlow's device classes.
#include <dlfcn.h>

#include <array>
#include <stdexcept>
#include <utility>

#include "native/abi/vtable.h"
#include "native/hook/call.h"
#include "native/hook/hook.h"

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

void Compute(ComputeFunction stock, tf::Device* device, tf::OpKernel* kernel,
             tf::OpKernelContext* context) {
  if (!AnyWatch()) return stock(device, kernel, context);
  Call call{device, kernel, context};
  BeginCall(call);
  const RunningCall running(call);
  stock(device, kernel, context);
  EndCall(call);
}

void ComputeAsync(ComputeAsyncFunction stock, tf::Device* device, tf::AsyncOpKernel* kernel,
                  tf::OpKernelContext* context, Done done) {
  if (!AnyWatch()) return stock(device, kernel, context, std::move(done));
  Call call{device, kernel, context};
  BeginCall(call);
  const Origin caller = CurrentOrigin();
  const RunningCall running(call);
  stock(device, kernel, context, [call, caller, done = std::move(done)] {
    EndCall(call);
    // The executor carries on from here, on whichever thread the kernel finished.
    ScopedOrigin origin(caller);
    done();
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

void** FindVtable(const std::string& name) {
  const std::string symbol = "_ZTVN10tensorflow" + std::to_string(name.size()) + name + "E";
  auto** start = static_cast<void**>(dlsym(RTLD_DEFAULT, symbol.c_str()));
  return start ? start + 2 : nullptr;  // past the offset to the top and the type
}

// The headers give the slot; the name of the function in it proves that the binary agrees.
void ExpectFunction(void* address, const char* device_class, const std::string& function) {
  const std::string mangled = "Device" + std::to_string(function.size()) + function + "E";
  Dl_info info;
  if (dladdr(address, &info) && info.dli_sname && std::strstr(info.dli_sname, mangled.c_str())) {
    return;
  }
  throw std::runtime_error(std::string(device_class) + "::" + function +
                           " is not in the vtable slot that the wheel's headers give it");
}

std::vector<std::string> HookDevicesOnce() {
  const size_t compute = VtableIndex(&tf::Device::Compute);
  const size_t compute_async = VtableIndex(&tf::Device::ComputeAsync);
  std::array<void**, kClassCount> vtables;
  for (size_t i = 0; i < kClassCount; ++i) {
    vtables[i] = FindVtable(kDeviceClasses[i]);
    if (!vtables[i]) continue;
    ExpectFunction(vtables[i][compute], kDeviceClasses[i], "Compute");
    ExpectFunction(vtables[i][compute_async], kDeviceClasses[i], "ComputeAsync");
  }
  if (!vtables[0]) throw std::runtime_error("it does not export ThreadPoolDevice");

  const auto entries = MakeEntries(std::make_index_sequence<kClassCount>());
  std::vector<std::string> hooked;
  for (size_t i = 0; i < kClassCount; ++i) {
    if (!vtables[i]) continue;
    stock_compute[i] = reinterpret_cast<ComputeFunction>(vtables[i][compute]);
    stock_compute_async[i] = reinterpret_cast<ComputeAsyncFunction>(vtables[i][compute_async]);
    if (!PatchVtable(vtables[i] + compute, entries[i].compute) ||
        !PatchVtable(vtables[i] + compute_async, entries[i].compute_async)) {
      throw std::runtime_error("the system does not let its vtables be made writable");
    }
    hooked.push_back(kDeviceClasses[i]);
  }
  return hooked;
}

}  // namespace

std::vector<std::string> HookDevices() {
  static const std::vector<std::string> hooked = HookDevicesOnce();
  return hooked;
}

}  // namespace tfndbg
