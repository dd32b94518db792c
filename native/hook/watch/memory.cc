#include "native/hook/watch/memory.h"

#include "absl/synchronization/notification.h"

namespace tfndbg {

TensorMemory::TensorMemory(tf::Device& device) {
  if (device.device_type() == tf::DEVICE_CPU) return;
  // XlaDeviceAllocator, and the AsyncValueAllocator of PjRt devices.
  const std::string allocator = device.GetAllocator({})->Name();
  kind_ = allocator == "xla" || allocator == "async-value" ? Kind::kHandles : Kind::kAddresses;
}

Place TensorMemory::Locate(const tf::Tensor& tensor, std::optional<tf::MemoryType> declared) const {
  if (!tensor.buf_ || tensor.NumElements() == 0) return Place::kHost;
  // A slice's own buffer does not know its allocator.
  const tf::AllocatorMemoryType type = tensor.buf_->root_buffer()->GetMemoryType();
  if (type == tf::AllocatorMemoryType::kDevice) {
    // A CPU kernel can pass on a buffer that belongs to an accelerator.
    return kind_ == Kind::kAddresses ? Place::kDevice : Place::kUnknown;
  }
  if (kind_ == Kind::kHost || type != tf::AllocatorMemoryType::kUnknown) return Place::kHost;
  if (kind_ == Kind::kHandles) {
    // See XlaTensor::ToOpaquePointer.
    const bool tagged = reinterpret_cast<uintptr_t>(tensor.data()) & 1;
    if (tagged) return Place::kDevice;
    return declared == tf::HOST_MEMORY ? Place::kHost : Place::kUnknown;
  }
  if (!declared) return Place::kUnknown;
  return *declared == tf::HOST_MEMORY ? Place::kHost : Place::kDevice;
}

DeviceStreams::DeviceStreams(tf::Device* device, tf::DeviceContext* context)
    : device_(device), context_(context) {
  const auto* info = device->tensorflow_accelerator_device_info();
  if (!context_ && info) context_ = info->default_context;
}

void DeviceStreams::StartCopyToHost(const tf::Tensor& tensor, tf::Tensor& host,
                                    tf::StatusCallback done) const {
  // A copy to pageable memory blocks the host. But the pool of pinned memory never shrinks, so only
  // small tensors use it.
  constexpr size_t kLargestPinned = 64 << 10;
  tf::AllocatorAttributes attributes;
  attributes.set_on_host(true);
  attributes.set_gpu_compatible(tensor.TotalBytes() <= kLargestPinned);
  host = tf::Tensor(device_->GetAllocator(attributes), tensor.dtype(), tensor.shape());
  if (!context_ || !host.IsInitialized()) return done(absl::UnavailableError("cannot copy"));
  context_->CopyDeviceTensorToCPU(&tensor, "tfndbg", device_, &host, std::move(done));
}

bool DeviceStreams::CopyToHost(const tf::Tensor& tensor, tf::Tensor& host) const {
  absl::Notification finished;
  bool ok = false;
  StartCopyToHost(tensor, host, [&](const absl::Status& status) {
    ok = status.ok();
    finished.Notify();
  });
  finished.WaitForNotification();
  return ok;
}

}  // namespace tfndbg
