// Decides when a kernel's outputs need no scan. docs/watch.md gives the rules.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_SHORTCUTS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_SHORTCUTS_H_

#include <atomic>
#include <optional>

#include "native/hook/watch/recent_health.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {

class Shortcuts {
 public:
  explicit Shortcuts(const WatchOptions& options);

  // Before a kernel whose inputs have no known bad value: whether its flags can replace the scan.
  // `earlier_calls` are the node's.
  bool WantsFlags(const Call& call, const Node& node, uint64_t earlier_calls) const;
  // Before a kernel that reads variables: whether they may have changed unseen.
  bool VariablesNeedScan(const Call& call, Node& node, uint64_t earlier_calls) const;
  // After a kernel that may have written a variable, and whose writes are not scanned.
  void NoteUnscannedUse(const Call& call);

  // Describes an output, with its producer's health if the kernel has only passed it on.
  TensorRecord Describe(const Call& call, const Node& node, const KernelTensor& output,
                        const CallKey& key);

 private:
  std::optional<Health> HealthOfInput(const Call& call, const Node& node,
                                      const tf::Tensor& output) const;

  const bool uses_flags_;
  std::unique_ptr<RecentHealth> recent_;  // null unless every output is described
  std::atomic<uint64_t> unscanned_writes_ = 0;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_SHORTCUTS_H_
