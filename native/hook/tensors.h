// Decides what of a kernel's tensors may be read, and describes them.
#ifndef TFNDBG_NATIVE_HOOK_TENSORS_H_
#define TFNDBG_NATIVE_HOOK_TENSORS_H_

#include <optional>

#include "native/hook/call.h"
#include "native/hook/nodes.h"

namespace tfndbg {

// An input or output of a kernel that has run. For a ref, it holds the variable's lock.
class KernelTensor {
 public:
  KernelTensor(const Call& call, const Node& node, Role role, int slot);

  // False for an output that was not set, such as the dead branch of a Switch.
  bool exists() const { return tensor_ != nullptr; }
  Unread unread() const { return unread_; }
  // True unless it can be read and holds a NaN or an infinity.
  bool LooksFinite() const;
  TensorRecord Describe(const CallKey& key) const;

 private:
  Unread WhyUnread(const Call& call, const Node& node);

  const Role role_;
  const int slot_;
  const tf::Tensor* tensor_;
  std::optional<tf::tf_shared_lock> lock_;
  Element element_ = Element::kBool;
  Unread unread_ = kRead;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_TENSORS_H_
