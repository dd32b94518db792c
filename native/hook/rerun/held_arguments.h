// Holds the arguments of a function that Python calls in a process with accelerators.
#ifndef TFNDBG_NATIVE_HOOK_RERUN_HELD_ARGUMENTS_H_
#define TFNDBG_NATIVE_HOOK_RERUN_HELD_ARGUMENTS_H_

#include "native/hook/rerun/held_step.h"
#include "tensorflow/c/eager/immediate_execution_operation.h"

namespace tfndbg {

// The slots of the arguments that are resources, by ResourceName.
using ResourceSlots = std::map<std::string, int>;

inline std::string ResourceName(const tf::ResourceHandle& handle) {
  return absl::StrCat(handle.device(), "/", handle.container(), "/", handle.name());
}

// With `first_call`, nobody knows yet how much device memory the function needs. Its variables are
// then copied to the host, so that holding them costs the device nothing.
ResourceSlots HoldArguments(const tf::ImmediateExecutionOperation& call, bool first_call,
                            HeldStep& step);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_RERUN_HELD_ARGUMENTS_H_
