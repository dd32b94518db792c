#include "native/guard/heap.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <random>

#include "native/guard/pattern.h"
#include "tests/native/check.h"

namespace tfndbg::guard {
namespace {

// A system call gives an error where an instruction would fault.
bool IsOpen(const void* address) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const bool read = write(ends[1], address, 1) == 1;
  close(ends[0]), close(ends[1]);
  return read;
}

int Mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST(ABlockEndsAtAClosedPage) {
  Heap heap(16);
  for (const size_t size : {1, 63, 64, 4096, 4097, 100'000}) {
    auto* start = static_cast<char*>(heap.Allocate(64, size, {}));
    Block& block = *heap.Find(start);
    CHECK_EQ(reinterpret_cast<uintptr_t>(start) % 64, 0u);
    CHECK(block.pages_end() - block.end() < 64 && start - block.pages < 4096);
    CHECK(FirstChanged(block.pages, block.pages_end()) == block.pages_end());
    CHECK(IsOpen(start) && !IsOpen(block.pages_end()) && !IsOpen(block.pages - 1));
    CHECK(heap.Around(block.pages_end() + Heap::kClosedBytes - 1) == &block);
    CHECK(heap.Around(block.pages - Heap::kClosedBytes) == &block);
    CHECK(!heap.Find(start + 1));
    heap.Free(block);
    CHECK(!IsOpen(start) && heap.Find(start)->freed);
  }
}

TEST(AFreedBlockStaysClosedForAThousandOthers) {
  Heap heap(2000);
  void* first = heap.Allocate(64, 100, {});
  heap.Free(*heap.Find(first));
  int others = 0;
  for (void* next; (next = heap.Allocate(64, 100, {})) != first; ++others) {
    heap.Free(*heap.Find(next));
  }
  CHECK_EQ(others, 1024);
}

TEST(MappingsStayBoundedAsSizesChange) {
  const int before = Mappings();
  Heap heap(50);
  std::mt19937 random(1);
  std::vector<void*> live(20);
  for (int round = 0; round < 5000; ++round) {
    void*& start = live[random() % live.size()];
    if (start) heap.Free(*heap.Find(start));
    CHECK(start = heap.Allocate(64, 1 + random() % 200'000, {}));
  }
  // A sanitizer's own shadow memory adds a few.
  CHECK(Mappings() - before <= 3 * 50 + 50);
}

TEST(OneNodeCannotTakeEveryBlock) {
  Heap heap(80);
  int taken = 0;
  while (heap.Allocate(64, 8, Owner::Of(1, "cache"))) ++taken;
  CHECK_EQ(taken, 61);
  CHECK(heap.Allocate(64, 8, Owner::Of(2, "MatMul")));
}

TEST(RefusesWhatItCannotGive) {
  Heap heap(4);
  CHECK(!heap.Allocate(64, 0, {}) && !heap.Allocate(8192, 1, {}));
  for (const size_t size : {SIZE_MAX, size_t{1} << 60}) CHECK(!heap.Allocate(64, size, {}));
  CHECK(heap.Allocate(64, 1, {}));
}

TEST(ThreadsNeverShareABlock) {
  Heap heap(40);
  test::OnManyThreads([&](int thread) {
    for (int round = 0; round < 200; ++round) {
      const size_t size = 1 + round * 97 % 9000;
      auto* start = static_cast<char*>(heap.Allocate(64, size, {}));
      std::memset(start, thread, size);
      std::this_thread::yield();
      CHECK_EQ(size_t(std::count(start, start + size, thread)), size);
      heap.Free(*heap.Find(start));
    }
  });
}

}  // namespace
}  // namespace tfndbg::guard
