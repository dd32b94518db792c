// Decides what of a kernel's tensors may be read, and describes them.
#ifndef TFNDBG_NATIVE_HOOK_TENSORS_H_
#define TFNDBG_NATIVE_HOOK_TENSORS_H_

#include <optional>

#include "native/hook/call.h"
#include "native/hook/nodes.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tfndbg {

enum class When { kBeforeKernel, kAfterKernel };

// An output of a kernel, a variable that it has written, or an input as the kernel found it. An
// input that is a variable's handle stands for the variable. While it lives, it holds the lock of a
// variable or a ref.
class KernelTensor {
 public:
  KernelTensor(const Call& call, const Node& node, Role role, int slot,
               When when = When::kAfterKernel);

  // False for an output that was not set, such as the dead branch of a Switch.
  bool exists() const { return tensor_ != nullptr; }
  Role role() const { return role_; }
  Unread unread() const { return unread_; }
  // Whether its memory is there to be read, whatever it holds, and is of a dtype that has NaNs.
  bool has_floats() const { return data_ && element_ <= Element::kComplex128; }
  // The values of any dtype that has some, as they were before the kernel ran.
  bool has_contents() const;
  const void* contents() const { return data_ ? data_ : tensor_->data(); }
  const tf::Tensor& tensor() const { return *tensor_; }
  // A variable is known by itself, since an update may move its values.
  const void* address() const { return variable_ ? variable_.get() : tensor_->data(); }

  // False if it has floats and one is a NaN or an infinity. Of a variable, only the rows that the
  // kernel has written count.
  bool LooksFinite() const;
  TensorRecord Describe(const CallKey& key) const;
  // The health of the bytes, also where Describe gives none because they are uninitialized.
  Health Scan() const;
  int64_t FirstNonFinite() const;
  // NaN if it is not a finite number.
  double At(int64_t index) const;

 private:
  void FindVariable();
  Unread WhyUnread(When when);
  bool WasOverwritten() const;
  bool AllFinite(int64_t start, int64_t count) const;
  template <typename Index>
  bool RowsLookFinite(const tf::Tensor& indices) const;

  const Call& call_;
  const Node& node_;
  const Role role_;
  const int slot_;
  const tf::Tensor* tensor_;
  tf::core::RefCountPtr<tf::Var> variable_;
  std::optional<tf::tf_shared_lock> lock_;
  const char* data_ = nullptr;
  Element element_ = Element::kBool;
  Unread unread_ = kRead;
};

inline bool HasNan(const Health& health) { return health.nan > 0; }
inline bool IsBad(const Health& health) { return health.nan + health.neg_inf + health.pos_inf > 0; }

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_TENSORS_H_
