// Saves a kernel's NodeDef and inputs, so that it can be run again by itself.
#ifndef TFNDBG_NATIVE_HOOK_SAVED_CALLS_H_
#define TFNDBG_NATIVE_HOOK_SAVED_CALLS_H_

#include <atomic>
#include <string>

#include "native/hook/nodes.h"

namespace tfndbg {

// Allocates nothing, since a crash may have left the heap locked.
class SavedCalls {
 public:
  SavedCalls(const std::string& folder, Table& table) : folder_(folder), table_(table) {}

  // Births leave half of the room to a crash.
  void SaveBirth(const Call& call, const Node& node, const CallKey& key);
  void SaveCrash(const Call& call, const Node& node, const CallKey& key);

 private:
  void Save(const Call& call, const Node& node, const CallKey& key, size_t room);

  const std::string folder_;
  Table& table_;
  std::atomic<int> births_ = 0;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_SAVED_CALLS_H_
