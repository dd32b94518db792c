// Copies of a kernel's inputs, which it may overwrite. Holding a reference would keep them too, but
// would change the order in which AddN sums.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_SNAPSHOTS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_SNAPSHOTS_H_

#include <cstddef>
#include <forward_list>
#include <string>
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

  // Does nothing if the arena has no room, unless the copy is `needed`.
  void Take(int slot, std::string_view bytes, bool needed = false);
  const void* Find(int slot) const { return slot < kSlots ? copies_[slot] : nullptr; }

 private:
  const void* copies_[kSlots] = {};
  size_t taken_ = 0;
  std::forward_list<std::string> large_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_SNAPSHOTS_H_
