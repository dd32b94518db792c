// The buffers that were last seen to hold a NaN or an infinity.
#ifndef TFNDBG_NATIVE_HOOK_NONFINITE_BAD_BUFFERS_H_
#define TFNDBG_NATIVE_HOOK_NONFINITE_BAD_BUFFERS_H_

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "native/hook/nonfinite/flow.h"

namespace tfndbg {

// The address and the number of elements. A slice can start where its whole tensor does.
using BufferId = std::pair<const void*, int64_t>;

struct BadBuffer {
  Health health;
  // The one top-level call that can see it, or zero once it has left that call.
  int64_t scope;
  std::vector<Flow> flows;
  // For a tensor of eager code that no op has used yet: the records that count it as unused.
  // Its copies on other devices share them, since using one is using all.
  std::shared_ptr<std::vector<FlowRecord*>> unused;
  // If it is a copy: the device that it came from, or "" for the CPU.
  std::optional<std::string> copied_from;
  int64_t first_bad = -1;
};

// Addresses are reused, so an entry is only a hint: the buffer itself must be scanned to be sure.
// Only `any`, `has_forgotten` and `MayHold` are thread-safe.
class BadBuffers {
 public:
  bool any() const { return any_.load(std::memory_order_relaxed); }
  bool has_forgotten() const { return has_forgotten_.load(std::memory_order_relaxed); }
  bool MayHold(BufferId id) const {
    return counts_[Bucket(id)].load(std::memory_order_relaxed) > 0;
  }

  BadBuffer* Find(BufferId id);
  // The entry, if it still describes a tensor of this health that a call in `scope` can see.
  BadBuffer* Match(BufferId id, const Health& health, int64_t scope);
  // Forgets the older half of the entries when there are too many.
  void Put(BufferId id, BadBuffer buffer);
  void Erase(BufferId id);

  template <typename Visit>
  void ForEach(Visit visit) {
    for (auto& [id, entry] : entries_) visit(entry.buffer);
  }

 private:
  static constexpr size_t kBuckets = 1 << 16;
  static size_t Bucket(BufferId id) { return absl::HashOf(id) % kBuckets; }

  struct Entry {
    BadBuffer buffer;
    uint64_t age;
  };
  absl::flat_hash_map<BufferId, Entry> entries_;
  uint64_t clock_ = 0;
  std::atomic<uint16_t> counts_[kBuckets] = {};
  std::atomic<bool> any_ = false, has_forgotten_ = false;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_NONFINITE_BAD_BUFFERS_H_
