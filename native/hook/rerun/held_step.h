// What went into a function whose inside cannot be watched, kept until its results are checked.
#ifndef TFNDBG_NATIVE_HOOK_RERUN_HELD_STEP_H_
#define TFNDBG_NATIVE_HOOK_RERUN_HELD_STEP_H_

#include <map>
#include <optional>
#include <vector>

#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/function.h"

namespace tfndbg {

namespace tf = ::tensorflow;

struct HeldTensor {
  // Waits for its device. Returns false if it cannot be read.
  bool MoveToHost();

  tf::Tensor tensor;
  tf::Device* device = nullptr;  // null for the host
  std::optional<tf::MemoryType> declared = tf::DEVICE_MEMORY;
};

// Nothing is copied. A kernel writes in place only to a buffer that nobody else refers to, so a
// reference keeps a variable's old values, at the cost of a second buffer.
class HeldStep {
 public:
  // `node` calls the function. It and `library` must live as long as the call.
  HeldStep(const tf::NodeDef& node, const tf::FunctionLibraryDefinition& library, size_t limit)
      : node_(node), library_(library), limit_(limit) {}

  // For a variable's handle, pass its value. What cannot be saved is ignored.
  void AddInput(int slot, HeldTensor input);
  // An element that the step took from the iterator in this slot.
  void AddElement(int slot, std::vector<HeldTensor> element);
  // Lets go of everything. `reason` is a state of tfnative_dbg/recording/saved_steps.py.
  void Abandon(const char* reason);

  // Whether this is the very buffer that was held for the slot.
  bool Holds(int slot, const tf::Tensor& tensor) const;
  size_t bytes() const { return bytes_; }
  const char* abandoned() const { return abandoned_; }
  // Makes the folder. Waits for devices.
  bool Write(const std::string& folder) const;

 private:
  bool Admit(const tf::Tensor& tensor);

  const tf::NodeDef& node_;
  const tf::FunctionLibraryDefinition& library_;
  const size_t limit_;
  std::map<int, HeldTensor> inputs_;
  std::map<int, std::vector<std::vector<HeldTensor>>> elements_;
  size_t bytes_ = 0;
  const char* abandoned_ = nullptr;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_RERUN_HELD_STEP_H_
