// The buffers that were last seen to hold a NaN or an infinity.
#ifndef TFNDBG_NATIVE_HOOK_NONFINITE_BAD_BUFFERS_H_
#define TFNDBG_NATIVE_HOOK_NONFINITE_BAD_BUFFERS_H_

#include <atomic>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "native/recorder/format.h"

namespace tfndbg {

struct Hop;

// One of the ways by which a tensor came by its bad values.
struct Flow {
  std::shared_ptr<Hop> first, last;
  Source source;
  int slot;
  double witness;
  uint32_t length;  // in kernels after the first, up to the first NaN
  bool nan;         // if so, `last` is the first NaN
  bool used;
};

struct BadBuffer {
  Health health;
  // The step_id of the one call that can see it, or zero once it has left that call.
  int64_t scope;
  std::vector<Flow> flows;
};

// Addresses are reused, so an entry is a reason to look at a buffer and proves nothing by itself.
// Only `any` and `MayHold` are thread-safe.
class BadBuffers {
 public:
  bool any() const { return any_.load(std::memory_order_relaxed); }
  bool MayHold(const void* address) const {
    return counts_[Bucket(address)].load(std::memory_order_relaxed) > 0;
  }

  BadBuffer* Find(const void* address);
  // The entry, if it is still about a tensor of this health that a call in `scope` can see.
  BadBuffer* Match(const void* address, const Health& health, int64_t scope);
  void Put(const void* address, BadBuffer buffer);
  void Erase(const void* address);

 private:
  static constexpr size_t kBuckets = 1 << 14;
  static size_t Bucket(const void* address) { return absl::HashOf(address) % kBuckets; }

  struct Entry {
    BadBuffer buffer;
    uint64_t age;
  };
  absl::flat_hash_map<const void*, Entry> entries_;
  uint64_t clock_ = 0;
  std::atomic<uint16_t> counts_[kBuckets] = {};
  std::atomic<bool> any_ = false;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_NONFINITE_BAD_BUFFERS_H_
