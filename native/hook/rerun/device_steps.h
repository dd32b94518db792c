// A step's kernels on a device are not read one by one. What leaves the step is checked when it
// ends, with one wait, and a bad step is saved.
#ifndef TFNDBG_NATIVE_HOOK_RERUN_DEVICE_STEPS_H_
#define TFNDBG_NATIVE_HOOK_RERUN_DEVICE_STEPS_H_

#include <map>
#include <mutex>
#include <set>

#include "native/hook/nonfinite/propagation.h"
#include "native/hook/rerun/held_arguments.h"
#include "native/hook/rerun/saved_steps.h"

namespace tfndbg {

// Each method finds its step by the function and the step number of a key, and does nothing if that
// step is not open. A pipeline's threads go on using the key of the step that started them.
class DeviceSteps {
 public:
  DeviceSteps(FlowTracker& flows, SavedSteps& saved) : flows_(flows), saved_(saved) {}

  void Open(const CallKey& key);
  // For a step that is a call of a function, before it runs.
  void Hold(const CallKey& key, const tf::ImmediateExecutionOperation& call);
  // After a kernel on a device that was not read. Returns false if nothing will vouch for it.
  bool AddExits(const Call& call, Node& node, const CallKey& key);
  // After a kernel that takes an element from an iterator, or updates rows of a variable.
  void NoteResourceUse(const Call& call, const Node& node, const CallKey& key);
  // For bad values that were read as they left a device or a compiled kernel.
  void NoteBad(const CallKey& key, const std::vector<BadExit>& exits, bool bad_inputs);
  // Returns the nodes whose exits could not be read.
  std::vector<Node*> Close(const CallKey& key, const Request& request);

 private:
  // A result, a written variable, or a tensor that is sent to another process.
  struct Exit {
    Node* node;
    CallKey key;
    Role role;
    int slot;
    HeldTensor value;
    // Its value is taken at the end. Holding it now would make the next update copy it.
    tf::core::RefCountPtr<tf::Var> variable;
  };
  struct Step {
    CallKey key;
    std::map<BufferId, Exit> exits;
    std::vector<BadExit> bad;
    bool bad_inputs = false;
    tf::NodeDef caller;
    std::shared_ptr<HeldStep> held;
    ResourceSlots resources;
  };

  Step* Find(const CallKey& key);
  std::vector<Node*> CheckExits(Step& step, const Request& request);

  FlowTracker& flows_;
  SavedSteps& saved_;
  std::mutex mutex_;
  std::map<std::pair<uint32_t, int64_t>, Step> open_;
  std::set<std::string> called_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_RERUN_DEVICE_STEPS_H_
