// Where a device keeps a tensor's bytes, and how to copy them to the host.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_MEMORY_H_
#define TFNDBG_NATIVE_HOOK_WATCH_MEMORY_H_

#include <optional>

#include "native/hook/intercept/call.h"

namespace tfndbg {

// kUnknown cannot be read in either way.
enum class Place { kHost, kDevice, kUnknown };

class TensorMemory {
 public:
  TensorMemory() = default;
  explicit TensorMemory(tf::Device& device);

  // Asks the tensor's allocator. `declared` is what a kernel says of that input or output, and
  // counts only where the allocator does not know. Safe in a signal handler.
  Place Locate(const tf::Tensor& tensor, std::optional<tf::MemoryType> declared) const;
  // On an XLA device, a tensor's address is that of an XlaTensor, and not of its values.
  bool uses_handles() const { return kind_ == Kind::kHandles; }

 private:
  enum class Kind : uint8_t { kHost, kAddresses, kHandles } kind_ = Kind::kHost;
};

// The streams of one device.
class DeviceStreams {
 public:
  // A null `context` is the device's default one.
  explicit DeviceStreams(tf::Device* device, tf::DeviceContext* context = nullptr);
  explicit DeviceStreams(const Call& call)
      : DeviceStreams(call.device, call.context->op_device_context()) {}

  // Both copy a tensor in Place::kDevice, after all kernels that are enqueued. The first keeps
  // pointers to its arguments until it calls `done`. The second waits, so it must not be called
  // from a device's callback.
  void StartCopyToHost(const tf::Tensor& tensor, tf::Tensor& host, tf::StatusCallback done) const;
  bool CopyToHost(const tf::Tensor& tensor, tf::Tensor& host) const;

  tf::Device* device() const { return device_; }
  tf::DeviceContext* context() const { return context_; }

 private:
  tf::Device* device_;
  tf::DeviceContext* context_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_MEMORY_H_
