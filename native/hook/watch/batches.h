// What each running step has taken from an iterator. Python sees only a step's arguments.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_BATCHES_H_
#define TFNDBG_NATIVE_HOOK_WATCH_BATCHES_H_

#include <map>
#include <mutex>

#include "native/hook/watch/nodes.h"

namespace tfndbg {

class Batches {
 public:
  // After a kernel that has the trait GETS_NEXT.
  void Hold(const Call& call, const Node& node, const CallKey& key);
  void Release(const CallKey& step);
  // Each tensor as a TensorProto, or "" if it has no plain values. Empty unless the step has taken
  // exactly one element.
  std::vector<std::string> Serialized(const CallKey& step);

 private:
  std::mutex mutex_;
  std::map<std::pair<uint32_t, int64_t>, std::vector<tf::Tensor>> by_step_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_BATCHES_H_
