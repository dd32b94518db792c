// Finds which of many tensors have a NaN or an infinity, with one wait for all of them.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_FINITE_CHECKS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_FINITE_CHECKS_H_

#include <vector>

#include "native/hook/watch/memory.h"

namespace tfndbg {

// A tensor is checked on its device, by the IsFinite and All kernels, so that one byte comes back.
// If the device lacks them, or the tensor is tiny, Settle copies it to the host. It is then held
// until Settle, and must not be changed in place. Not thread-safe.
class FiniteChecks {
 public:
  // kUnknown if it could not be read.
  enum class Verdict { kFinite, kBad, kUnknown };

  // Does not wait. The tensors may be on different devices, the CPU included. One that has no
  // floats is finite. Returns the index of its verdict; indices count up from zero.
  size_t Enqueue(const DeviceStreams& streams, const tf::Tensor& tensor,
                 std::optional<tf::MemoryType> declared = tf::DEVICE_MEMORY);
  // Waits once, if anything is on a device, and starts afresh. Must not be called from a device's
  // callback.
  std::vector<Verdict> Settle();

  size_t size() const { return verdicts_.size(); }

 private:
  struct Copy {
    size_t index;
    DeviceStreams streams;
    tf::Tensor on_device, on_host;
    bool failed = false;
  };

  std::vector<Verdict> verdicts_;
  std::vector<Copy> copies_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_FINITE_CHECKS_H_
