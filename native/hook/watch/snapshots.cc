#include "native/hook/watch/snapshots.h"

#include <cstring>
#include <memory>

namespace tfndbg {
namespace {

struct alignas(64) ArenaBytes {
  char bytes[Snapshots::kArenaBytes];
};

struct Arena {
  std::unique_ptr<ArenaBytes> memory;
  size_t used = 0;
};

thread_local Arena arena;

}  // namespace

Snapshots::~Snapshots() {
  if (taken_) arena.used -= taken_;
}

void Snapshots::Take(int slot, std::string_view bytes, bool needed) {
  Arena& own = arena;
  const size_t size = (bytes.size() + 63) / 64 * 64;
  if (slot >= kSlots || copies_[slot] || bytes.empty()) return;
  if (size > kArenaBytes - own.used) {
    if (needed) copies_[slot] = large_.emplace_front(bytes).data();
    return;
  }
  // Not zeroed, so that only the pages that are used take memory.
  if (!own.memory) own.memory.reset(new ArenaBytes);
  copies_[slot] = std::memcpy(own.memory->bytes + own.used, bytes.data(), bytes.size());
  own.used += size;
  taken_ += size;
}

}  // namespace tfndbg
