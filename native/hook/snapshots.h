// Copies of a kernel's inputs, which it may overwrite. Holding a reference would keep them too, but
// would change the order in which AddN sums.
#ifndef TFNDBG_NATIVE_HOOK_SNAPSHOTS_H_
#define TFNDBG_NATIVE_HOOK_SNAPSHOTS_H_

#include <cstddef>
#include <string_view>

namespace tfndbg {

// Lives on the stack of the kernel's thread, and takes its memory from that thread's arena.
class Snapshots {
 public:
  static constexpr size_t kArenaBytes = 4 << 20;
  static constexpr int kSlots = 8;

  Snapshots() = default;
  Snapshots(const Snapshots&) = delete;
  ~Snapshots();

  // Does nothing if there is no room.
  void Take(int slot, std::string_view bytes);
  const void* Find(int slot) const { return slot < kSlots ? copies_[slot] : nullptr; }

 private:
  const void* copies_[kSlots] = {};
  size_t taken_ = 0;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_SNAPSHOTS_H_
