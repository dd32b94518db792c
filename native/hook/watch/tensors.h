// A kernel's inputs, outputs and variables. Only the guard, which never reads a device, takes a
// tensor from an OpKernelContext in another way.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_TENSORS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_TENSORS_H_

#include <optional>

#include "native/hook/intercept/call.h"
#include "native/hook/nonfinite/bad_buffers.h"
#include "native/hook/watch/nodes.h"
#include "tensorflow/core/framework/resource_var.h"

namespace tfndbg {

enum class When { kBeforeKernel, kAfterKernel };

// A variable's value as a kernel found it and as it left it. See HeldCall.
struct HeldVariable {
  tf::core::RefCountPtr<tf::Var> variable;
  std::optional<tf::Tensor> before, after;
};

// A tensor inside a list or a sparse matrix that has a NaN or an infinity.
struct BadElement {
  BufferId buffer;
  Health health;
};

inline BufferId BufferOf(const tf::Tensor& tensor) { return {tensor.data(), tensor.NumElements()}; }
// A variable is identified by itself, since an update may move its values.
inline BufferId BufferOf(const tf::Var& variable) { return {&variable, 0}; }

// How many slots the call has in this role. A variable has the slot of its handle.
int SlotCount(const Call& call, const Node& node, Role role);
// The size of an input, without reading or locking it. Zero for a ref, or a dtype of no fixed size.
size_t InputBytes(const Call& call, int slot);
// Null unless the input is the handle of one resource.
const tf::ResourceHandle* InputResource(const Call& call, int slot);
// Null unless the input is one string.
const tf::tstring* InputString(const Call& call, int slot);
// The name that the program gave the variable.
std::string VariableName(const tf::ResourceHandle& handle);
// For numbers in host memory.
TensorRecord DescribeOnHost(const tf::Tensor& tensor, const CallKey& key, Role role, int slot);

// An output of a kernel, a variable that it has written, or an input as the kernel found it. An
// input that is a variable's handle stands for the variable. While it lives, it holds the lock of a
// variable or a ref.
//
// Values in device memory are copied to the host when they are first needed, which waits for the
// device. Only the methods that depend on the values do that.
class KernelTensor {
 public:
  KernelTensor(const Call& call, const Node& node, Role role, int slot,
               When when = When::kAfterKernel);

  // False for an output that was not set, such as the dead branch of a Switch.
  bool exists() const { return tensor_ != nullptr; }
  Role role() const { return role_; }
  bool is_ref() const { return lock_ && !variable_; }
  Unread unread() const {
    Fetch();
    return unread_;
  }
  // As unread(), unless a copy from the device would fail.
  Unread unread_so_far() const { return unread_; }
  tf::DataType dtype() const { return tensor_->dtype(); }
  const tf::TensorShape& shape() const { return tensor_->shape(); }
  BufferId buffer() const { return variable_ ? BufferOf(*variable_) : BufferOf(*tensor_); }
  // Wherever it is.
  const tf::Tensor& tensor() const { return *tensor_; }
  // What the kernel says of where it is, if that can be trusted.
  std::optional<tf::MemoryType> DeclaredMemory() const;
  tf::Var* variable() const { return variable_.get(); }
  tf::core::RefCountPtr<tf::Var> ShareVariable() const;
  // If the kernel computes on variants and this is one, makes the floats inside count as its
  // values. Only LooksFinite, Scan and Describe see them. It allocates.
  void OpenVariant();
  bool is_open_variant() const { return !inner_.empty(); }
  // As they are now, also where the kernel has overwritten an input.
  std::vector<BadElement> BadElements() const;

  // Whether its values can be read. An input's are as they were before the kernel ran.
  bool has_contents() const { return Fetch() && has_contents_; }
  bool has_floats() const { return contents_ && element_ <= Element::kComplex128; }
  bool Holds(tf::DataType type) const { return tensor_ && dtype() == type && has_contents(); }
  // In host memory. For strings, these are the tf::tstring objects.
  std::string_view bytes() const;
  template <typename Value>
  const Value* values() const {
    return reinterpret_cast<const Value*>(bytes().data());
  }
  // With the text of its strings.
  size_t TotalBytes() const { return tensor_->TotalBytes(); }

  // False if it has floats and one is a NaN or an infinity. Of a variable, only the rows that the
  // kernel has written count.
  bool LooksFinite() const;
  // Scans it, unless its health is `known`.
  TensorRecord Describe(const CallKey& key, const std::optional<Health>& known = {}) const;
  // The health of the bytes, also where Describe gives none because they are uninitialized.
  Health Scan() const;
  // For a tensor that is known to be bad. -1 if its values cannot be read.
  int64_t FirstNonFinite() const;
  // NaN if it is not a finite number.
  double At(int64_t index) const;

 private:
  void FindVariable();
  Unread Read();
  // The tensors of floats inside a variant on the CPU. They share its buffers.
  std::vector<tf::Tensor> Elements() const;
  // Returns false if a copy from the device has failed just now.
  bool Fetch() const { return !on_device_ || CopyFromDevice(); }
  bool CopyFromDevice() const;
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
  mutable std::optional<tf::Tensor> copy_;
  std::vector<tf::Tensor> inner_;           // of a variant
  mutable const char* contents_ = nullptr;  // null also for an empty tensor
  mutable bool has_contents_ = false;
  mutable bool on_device_ = false;  // `contents_` is still a device address
  Element element_ = Element::kBool;
  mutable Unread unread_ = kRead;
};

// Visits the outputs that a kernel has set, and the variables that it has written.
template <typename Visit>
void ForEachResult(const Call& call, const Node& node, Visit visit) {
  for (const Role role : {Role::kOutput, Role::kVariable}) {
    for (int slot = 0; slot < SlotCount(call, node, role); ++slot) {
      const KernelTensor result(call, node, role, slot);
      if (result.exists()) visit(result);
    }
  }
}

inline bool HasNan(const Health& health) { return health.nan > 0; }
inline bool IsBad(const Health& health) { return health.nan + health.neg_inf + health.pos_inf > 0; }

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_TENSORS_H_
