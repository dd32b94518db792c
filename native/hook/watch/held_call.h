// The tensors of an eager op on a device, kept so that the call can be inspected after it is over.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_HELD_CALL_H_
#define TFNDBG_NATIVE_HOOK_WATCH_HELD_CALL_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {

// It holds references, and copies nothing. TensorFlow then overwrites none of these buffers.
class HeldCall {
 public:
  // Before the kernel runs. The old value of a variable is kept only up to `largest_variable`
  // bytes, since the kernel then has to copy it.
  HeldCall(const Call& call, const Node& node, size_t largest_variable);
  void HoldOutputs(const Call& call, const Node& node);

  size_t bytes() const { return bytes_; }
  // Whether it wrote a variable that sparse updates change in place, whoever refers to it.
  bool can_change() const { return can_change_; }
  // The buffers of its inputs, or of its outputs and written variables.
  std::vector<BufferId> Buffers(Role role) const;

  // Passes a call that looks as the real one did when its kernel had finished.
  void Revive(absl::FunctionRef<void(const Call&)> visit);

 private:
  tf::Tensor Hold(const tf::Tensor& tensor);

  Call call_;
  // The kernel itself may be deleted as soon as it has run.
  const std::shared_ptr<const tf::NodeProperties> properties_;
  const tf::MemoryTypeVector input_memory_, output_memory_;
  tf::DeviceContext* const device_context_;
  std::vector<tf::Tensor> inputs_;
  std::vector<std::optional<tf::Tensor>> outputs_;
  std::vector<HeldVariable> variables_;  // by input slot
  size_t bytes_ = 0;
  bool can_change_ = false;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_HELD_CALL_H_
