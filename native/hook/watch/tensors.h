// A kernel's inputs, outputs and variables. No other code takes a tensor from an OpKernelContext.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_TENSORS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_TENSORS_H_

#include <optional>

#include "native/hook/intercept/call.h"
#include "native/hook/nonfinite/bad_buffers.h"
#include "native/hook/watch/nodes.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tfndbg {

enum class When { kBeforeKernel, kAfterKernel };

// How many slots the call has in this role. A variable has the slot of its handle.
int SlotCount(const Call& call, const Node& node, Role role);
// The size of an input, without reading or locking it. Zero for a ref, or a dtype of no fixed size.
size_t InputBytes(const Call& call, int slot);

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
  tf::DataType dtype() const { return tensor_->dtype(); }
  const tf::TensorShape& shape() const { return tensor_->shape(); }
  // A variable is identified by itself, since an update may move its values.
  BufferId buffer() const;
  // If the kernel computes on variants and this is one, makes the floats inside count as its values.
  // Only LooksFinite, Scan and Describe see them. It allocates.
  void OpenVariant();
  bool is_open_variant() const { return !inner_.empty(); }

  // Whether its values can be read. An input's are as they were before the kernel ran.
  bool has_contents() const { return has_contents_; }
  bool has_floats() const { return contents_ && element_ <= Element::kComplex128; }
  bool Holds(tf::DataType type) const { return has_contents_ && dtype() == type; }
  // In host memory. For strings, these are the tf::tstring objects.
  std::string_view bytes() const;
  template <typename Value>
  const Value* values() const {
    return reinterpret_cast<const Value*>(contents_);
  }
  // With the text of its strings.
  size_t TotalBytes() const { return tensor_->TotalBytes(); }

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
  Unread Read();
  bool WasOverwritten() const;
  bool AllFinite(int64_t start, int64_t count) const;
  template <typename Index>
  bool RowsLookFinite(const KernelTensor& indices) const;

  const Call& call_;
  const Node& node_;
  const Role role_;
  const int slot_;
  const When when_;
  const tf::Tensor* tensor_;
  tf::core::RefCountPtr<tf::Var> variable_;
  std::optional<tf::tf_shared_lock> lock_;
  std::optional<tf::Tensor> copy_;
  std::vector<tf::Tensor> inner_;  // of a variant
  const char* contents_ = nullptr;  // null also for an empty tensor
  bool has_contents_ = false;
  Element element_ = Element::kBool;
  Unread unread_ = kRead;
};

inline bool HasNan(const Health& health) { return health.nan > 0; }
inline bool IsBad(const Health& health) { return health.nan + health.neg_inf + health.pos_inf > 0; }

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_TENSORS_H_
