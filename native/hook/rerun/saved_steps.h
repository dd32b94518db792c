// Holds what goes into each compiled kernel, and saves the first bad steps so that they can be run
// again op by op. tfnative_dbg/replay/step.py reads the files.
#ifndef TFNDBG_NATIVE_HOOK_RERUN_SAVED_STEPS_H_
#define TFNDBG_NATIVE_HOOK_RERUN_SAVED_STEPS_H_

#include <map>
#include <mutex>
#include <set>

#include "native/hook/rerun/held_step.h"
#include "native/hook/watch/nodes.h"

namespace tfndbg {

// Where a bad value that no known birth explains came out of a step.
struct BadExit {
  uint32_t node;
  Role role;
  uint32_t slot;
  bool nan;

  auto Tied() const { return std::tie(node, role, slot, nan); }
  bool operator<(const BadExit& other) const { return Tied() < other.Tied(); }
};

class SavedSteps {
 public:
  // Holds no step of more than `limit` bytes. With a limit of zero it does nothing.
  SavedSteps(const std::string& folder, Journal& journal, size_t limit)
      : folder_(folder), journal_(journal), limit_(limit) {}

  // Null if no more steps will be saved.
  std::shared_ptr<HeldStep> NewStep(const tf::NodeDef& node,
                                    const tf::FunctionLibraryDefinition& library) const;
  // Before a compiled kernel on the CPU. Null if it is not held.
  std::shared_ptr<HeldStep> BeforeCompiled(const Call& call, const Node& node);
  // After a kernel that compiles a cluster for another to run.
  void AfterCompiling(const Call& call, const Node& node);
  // Does nothing if an earlier step went bad at all the same exits. `step` may be null.
  void Save(const HeldStep* step, const CallKey& key, const std::vector<BadExit>& exits,
            bool bad_inputs, const Request& request);

 private:
  std::shared_ptr<HeldStep> Hold(const Call& call, const Node& node) const;
  const char* Write(const HeldStep* step, const CallKey& key);

  const std::string folder_;
  Journal& journal_;
  const size_t limit_;
  std::atomic<int> saves_ = 0;
  std::mutex mutex_;
  std::set<BadExit> seen_;
  size_t saved_bytes_ = 0;
  // From an automatic cluster's _XlaCompile to its _XlaRun, by the key that one gives the other.
  std::map<std::string, std::shared_ptr<HeldStep>> compiled_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_RERUN_SAVED_STEPS_H_
