// A queue of .npy files that hands tensor values to the sender process.
#ifndef TFNDBG_NATIVE_HOOK_STEPPING_SPOOL_H_
#define TFNDBG_NATIVE_HOOK_STEPPING_SPOOL_H_

#include <atomic>
#include <string>

#include "native/hook/stepping/control.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {

class Spool {
 public:
  Spool(const std::string& folder, Control& control) : folder_(folder), control_(control) {}

  // If the queue is full, drops the tensor and counts that, unless the server `waits` for it.
  void Add(const KernelTensor& tensor, const TensorRecord& record, bool waits = false);

 private:
  const std::string folder_;
  Control& control_;
  std::atomic<uint64_t> count_ = 0;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_STEPPING_SPOOL_H_
