// Memory in which a stray access shows. Each block has pages of its own, between closed ones:
//
//   | closed | pattern ... | block | pattern, up to its alignment | closed |
//
// A freed block's pages are closed too, and stay so until many others like it have been freed.
#ifndef TFNDBG_NATIVE_GUARD_HEAP_H_
#define TFNDBG_NATIVE_GUARD_HEAP_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace tfndbg::guard {

// The kernel call that allocates a block. All zero outside kernels.
struct Owner {
  static Owner Of(uint64_t call, std::string_view node);

  uint64_t call;
  char node[88];  // the end of its name
};

struct Block {
  char* end() const { return start + size; }
  char* pages_end() const { return pages + page_bytes; }

  char* pages;  // null while this entry is unused
  size_t page_bytes;
  char* start;
  size_t size;
  Owner owner;
  uint64_t freed;  // zero while it is live, and then its place in the order of frees
};

// Safe to use from any thread.
class Heap {
 public:
  static constexpr size_t kPage = 4096;
  // Wide, so that an index that is off by a row still lands in it.
  static constexpr size_t kClosedBytes = 16 * kPage;
  // Freed blocks keep their memory, since new pages cost far more than a kernel does.
  static constexpr size_t kMostFreedBytes = size_t{512} << 20;

  // So many that they take at most half of the mappings that Linux allows a process.
  static size_t AffordableBlocks();
  explicit Heap(size_t most_blocks);

  // Filled with the pattern. Null if there is no room.
  void* Allocate(size_t alignment, size_t size, const Owner& owner);
  // The block, live or freed, that Allocate returned at this address. Null for other memory.
  Block* Find(const void* start);
  void Free(Block& block);
  // The block that has this address in its open or closed pages. Safe in a signal handler.
  const Block* Around(const void* address) const;

  // Held across a fork.
  std::mutex& mutex() { return mutex_; }

 private:
  uint32_t& LiveBlocksOf(const Owner& owner);
  Block* Reuse(size_t page_bytes);
  Block* Map(size_t page_bytes);
  void Unmap(Block& block);
  bool UnmapOldestFreed();

  std::mutex mutex_;
  std::vector<Block> blocks_;  // never resized
  std::vector<Block*> unused_;
  std::unordered_map<const char*, Block*> by_pages_;
  // By their size in pages, and the oldest first. None of these lists is empty.
  std::unordered_map<size_t, std::deque<Block*>> freed_;
  std::array<uint32_t, 1024> live_by_owner_ = {};
  size_t live_ = 0, freed_bytes_ = 0;
  uint64_t frees_ = 0;
};

}  // namespace tfndbg::guard

#endif  // TFNDBG_NATIVE_GUARD_HEAP_H_
