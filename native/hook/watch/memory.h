// The one way to the bytes of a tensor, wherever its device keeps them.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_MEMORY_H_
#define TFNDBG_NATIVE_HOOK_WATCH_MEMORY_H_

#include <optional>

#include "native/hook/intercept/call.h"

namespace tfndbg {

class TensorMemory {
 public:
  // The tensor's values in host memory, or null if they cannot be read. An implementation that has
  // to copy them keeps the copy in `copy`.
  virtual const tf::Tensor* OnHost(const Call& call, const tf::Tensor& tensor,
                                   std::optional<tf::Tensor>& copy) const = 0;

 protected:
  ~TensorMemory() = default;
};

const TensorMemory& MemoryOf(const tf::Device& device);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_MEMORY_H_
