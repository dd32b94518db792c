#include "native/guard/heap.h"

#include <sys/mman.h>

#include <algorithm>
#include <fstream>

#include "native/guard/pattern.h"

namespace tfndbg::guard {
namespace {

size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// How many freed blocks of this size stay closed before the oldest is used again.
size_t Quarantine(size_t page_bytes) { return std::max<size_t>((4 << 20) / page_bytes, 2); }

}  // namespace

Owner Owner::Of(uint64_t call, std::string_view node) {
  Owner owner = {call};
  const size_t length = std::min(node.size(), sizeof owner.node - 1);
  node.copy(owner.node, length, node.size() - length);
  return owner;
}

size_t Heap::AffordableBlocks() {
  size_t limit = 65530;
  std::ifstream("/proc/sys/vm/max_map_count") >> limit;
  // A block is three mappings, unless a closed one merges with a neighbour's.
  return std::min<size_t>(limit / 2 / 3, 1 << 17);
}

Heap::Heap(size_t most_blocks) : blocks_(most_blocks) {
  for (Block& block : blocks_) unused_.push_back(&block);
}

uint32_t& Heap::LiveBlocksOf(const Owner& owner) {
  return live_by_owner_[std::hash<std::string_view>()(owner.node) % live_by_owner_.size()];
}

void* Heap::Allocate(size_t alignment, size_t size, const Owner& owner) {
  if (size == 0 || size > SIZE_MAX / 2 || alignment > kPage) return nullptr;
  const size_t padded = RoundUp(size, std::max<size_t>(alignment, 8));
  const size_t page_bytes = RoundUp(padded, kPage);
  std::unique_lock lock(mutex_);
  // A shuffle buffer or a cache would otherwise leave no blocks for any other kernel.
  if (live_ > blocks_.size() / 4 * 3 && LiveBlocksOf(owner) > blocks_.size() / 8) return nullptr;
  Block* block = Reuse(page_bytes);
  if (!block && !(block = Map(page_bytes))) return nullptr;
  *block = {block->pages, page_bytes, block->pages + page_bytes - padded, size, owner};
  ++live_, ++LiveBlocksOf(owner);
  lock.unlock();

  if (mprotect(block->pages, page_bytes, PROT_READ | PROT_WRITE) != 0) {
    lock.lock();
    --live_, --LiveBlocksOf(owner);
    Unmap(*block);
    return nullptr;
  }
  Fill(block->pages, page_bytes);
  return block->start;
}

Block* Heap::Reuse(size_t page_bytes) {
  const auto same = freed_.find(page_bytes);
  if (same == freed_.end() || same->second.size() <= Quarantine(page_bytes)) return nullptr;
  Block* block = same->second.front();
  same->second.pop_front();
  freed_bytes_ -= page_bytes;
  return block;
}

Block* Heap::Map(size_t page_bytes) {
  if (unused_.empty() && !UnmapOldestFreed()) return nullptr;
  void* mapped =
      mmap(nullptr, page_bytes + 2 * kClosedBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  Block* block = unused_.back();
  unused_.pop_back();
  block->pages = static_cast<char*>(mapped) + kClosedBytes;
  return by_pages_[block->pages] = block;
}

void Heap::Unmap(Block& block) {
  munmap(block.pages - kClosedBytes, block.page_bytes + 2 * kClosedBytes);
  by_pages_.erase(block.pages);
  block = {};
  unused_.push_back(&block);
}

bool Heap::UnmapOldestFreed() {
  const auto oldest = std::min_element(freed_.begin(), freed_.end(), [](auto& a, auto& b) {
    return a.second.front()->freed < b.second.front()->freed;
  });
  if (oldest == freed_.end()) return false;
  freed_bytes_ -= oldest->first;
  Unmap(*oldest->second.front());
  oldest->second.pop_front();
  if (oldest->second.empty()) freed_.erase(oldest);
  return true;
}

Block* Heap::Find(const void* start) {
  const auto* byte = static_cast<const char*>(start);
  std::lock_guard lock(mutex_);
  const auto found = by_pages_.find(byte - reinterpret_cast<uintptr_t>(byte) % kPage);
  return found != by_pages_.end() && found->second->start == start ? found->second : nullptr;
}

void Heap::Free(Block& block) {
  mprotect(block.pages, block.page_bytes, PROT_NONE);
  // One that large would push all the others out.
  const bool is_huge = block.page_bytes > kMostFreedBytes / 4;
  std::lock_guard lock(mutex_);
  --live_, --LiveBlocksOf(block.owner);
  if (is_huge) return Unmap(block);
  block.freed = ++frees_;
  freed_[block.page_bytes].push_back(&block);
  for (freed_bytes_ += block.page_bytes; freed_bytes_ > kMostFreedBytes;) UnmapOldestFreed();
}

const Block* Heap::Around(const void* address) const {
  const auto found = std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& block) {
    return block.pages && address >= block.pages - kClosedBytes &&
           address < block.pages_end() + kClosedBytes;
  });
  return found == blocks_.end() ? nullptr : &*found;
}

}  // namespace tfndbg::guard
