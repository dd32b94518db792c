#include "native/hook/intercept/eager_copies.h"

#include "native/hook/intercept/patches.h"
#include "tensorflow/c/eager/immediate_execution_context.h"
#include "tensorflow/core/common_runtime/eager/tensor_handle.h"

namespace tfndbg {
namespace {

thread_local NewMirrors* innermost_mirrors = nullptr;

// Null unless the handle has floats, in this process, that have been computed or enqueued.
tf::TensorHandle* LocalFloats(tf::ImmediateExecutionTensorHandle* opaque) {
  if (!opaque || opaque->getKind() != tf::AbstractTensorHandle::kEager) return nullptr;
  auto* handle = static_cast<tf::TensorHandle*>(opaque);
  const bool floats = tf::DataTypeIsFloating(handle->dtype) || tf::DataTypeIsComplex(handle->dtype);
  return floats && handle->Type() == tf::TensorHandle::LOCAL && handle->IsReady() ? handle
                                                                                  : nullptr;
}

const tf::Device* UnlessCpu(const tf::Device* device) {
  return device && device->device_type() != tf::DEVICE_CPU ? device : nullptr;
}

size_t CountMirrors(const tf::TensorHandle& handle) {
  tf::tf_shared_lock lock(handle.mu_);
  return handle.local_mirrors_.size();
}

// `copy` has the copy on `device`, as its own tensor or as a mirror.
void ReportCopy(const tf::TensorHandle& source, const tf::TensorHandle& copy,
                const tf::Device* device) {
  const tf::Device *from_device = UnlessCpu(source.device()), *to_device = UnlessCpu(device);
  const tf::Tensor *from, *to;
  if ((from_device || to_device) && source.Tensor(&from).ok() &&
      copy.TensorFromDevice(device, &to).ok() && from->NumElements() > 0) {
    FollowCopy({*from, *to, from_device, to_device});
  }
}

void ReportMirrors(const tf::TensorHandle& handle) {
  std::vector<const tf::Device*> devices;
  {
    tf::tf_shared_lock lock(handle.mu_);
    for (const auto& [device, mirror] : handle.local_mirrors_) {
      if (mirror.IsReady()) devices.push_back(device);
    }
  }
  for (const tf::Device* device : devices) ReportCopy(handle, handle, device);
}

using EagerHandle = tf::ImmediateExecutionTensorHandle;
EagerHandle* (*stock_copy_to_device)(tf::ImmediateExecutionContext*, EagerHandle*, const char*,
                                     absl::Status*);

// As in tf.identity under another device.
EagerHandle* CopyToDevice(tf::ImmediateExecutionContext* context, EagerHandle* handle,
                          const char* device, absl::Status* status) {
  EagerHandle* result = stock_copy_to_device(context, handle, device, status);
  if (!AnyWatch()) return result;
  const tf::TensorHandle *source = LocalFloats(handle), *copy = LocalFloats(result);
  if (source && copy) ReportCopy(*source, *copy, copy->device());
  return result;
}

void (*stock_release_context)(tf::ImmediateExecutionContext*);

// The context owns the devices that pending checks refer to.
void ReleaseContext(tf::ImmediateExecutionContext* context) {
  if (AnyWatch()) SettleDevices();
  stock_release_context(context);
}

}  // namespace

NewMirrors::NewMirrors(absl::Span<tf::ImmediateExecutionTensorHandle* const> handles)
    : outer_(std::exchange(innermost_mirrors, this)) {
  for (auto* each : handles) {
    if (tf::TensorHandle* handle = LocalFloats(each)) {
      watched_.push_back({handle, CountMirrors(*handle)});
    }
  }
}

NewMirrors::~NewMirrors() { innermost_mirrors = outer_; }

void NewMirrors::Report() {
  if (!innermost_mirrors) return;
  for (auto& [handle, mirrors] : innermost_mirrors->watched_) {
    const size_t now = CountMirrors(*handle);
    if (std::exchange(mirrors, now) != now) ReportMirrors(*handle);
  }
}

void NewMirrors::ReportLast() {
  Report();
  innermost_mirrors = nullptr;
}

bool IsWorthReading(tf::ImmediateExecutionTensorHandle* opaque) {
  if (opaque->getKind() != tf::AbstractTensorHandle::kEager) return false;
  if (!UnlessCpu(static_cast<tf::TensorHandle*>(opaque)->device())) return true;
  const tf::TensorHandle* handle = LocalFloats(opaque);
  const tf::Tensor* tensor;
  return handle && handle->Tensor(&tensor).ok() && MayBeBad(*tensor);
}

void PatchEagerCopies(Patches& patches) {
  using Context = tf::ImmediateExecutionContext;
  patches.Add("EagerContext", "CopyTensorHandleToDevice", &Context::CopyTensorHandleToDevice,
              CopyToDevice, stock_copy_to_device);
  patches.Add("EagerContext", "Release", &Context::Release, ReleaseContext, stock_release_context);
}

}  // namespace tfndbg
