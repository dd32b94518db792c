// Gives each tensor a block of its exact size, so that ASAN or the guard sees its bounds. Oversized
// requests fail as if memory had run out.
#ifndef TFNDBG_NATIVE_FUZZ_ALLOCATOR_H_
#define TFNDBG_NATIVE_FUZZ_ALLOCATOR_H_

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "native/fuzz/prebuilt.h"
#include "native/fuzz/progress.h"
#include "tensorflow/core/framework/allocator.h"

namespace tfndbg::fuzz {

class BoundedAllocator final : public tensorflow::Allocator {
 public:
  static constexpr size_t kBytesForACall = 16 << 20;

  static BoundedAllocator& Get() {
    static auto* const allocator = new BoundedAllocator;
    return *allocator;
  }

  void StartCall() {
    used_ = 0;
    progress().allocation_failed = false;
  }
  size_t used() const { return used_; }

  std::string Name() override { return "tfndbg_fuzz"; }
  void* AllocateRaw(size_t alignment, size_t bytes) override {
    void* block = nullptr;
    const bool fits = bytes <= kBytesForACall && (used_ += bytes) <= kBytesForACall;
    if (fits && IsPrebuilt() && (block = AllocateGuarded(alignment, bytes))) return block;
    if (!fits || posix_memalign(&block, std::max(alignment, sizeof block), bytes) != 0) {
      progress().allocation_failed = true;
    }
    return block;
  }
  void DeallocateRaw(void* block) override {
    if (!IsPrebuilt() || !FreeGuarded(block)) free(block);
  }

 private:
  std::atomic<size_t> used_ = 0;
};

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_ALLOCATOR_H_
