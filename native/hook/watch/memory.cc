#include "native/hook/watch/memory.h"

namespace tfndbg {
namespace {

class HostMemory final : public TensorMemory {
  const tf::Tensor* OnHost(const Call&, const tf::Tensor& tensor,
                           std::optional<tf::Tensor>&) const override {
    // A CPU kernel can pass on a buffer that belongs to an accelerator.
    const bool elsewhere =
        tensor.buf_ && tensor.GetMemoryType() == tf::AllocatorMemoryType::kDevice;
    return elsewhere ? nullptr : &tensor;
  }
} const host_memory;

// A function call on an accelerator may declare host memory for a tensor that is not there, so none
// of such a device's tensors is read.
class UnreadableMemory final : public TensorMemory {
  const tf::Tensor* OnHost(const Call&, const tf::Tensor&,
                           std::optional<tf::Tensor>&) const override {
    return nullptr;
  }
} const unreadable_memory;

}  // namespace

const TensorMemory& MemoryOf(const tf::Device& device) {
  if (device.device_type() == tf::DEVICE_CPU) return host_memory;
  return unreadable_memory;
}

}  // namespace tfndbg
