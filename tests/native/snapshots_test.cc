#include "native/hook/watch/snapshots.h"

#include <cstdint>

#include "tests/native/check.h"

namespace tfndbg::test {
namespace {

bool Holds(const Snapshots& snapshots, int slot, std::string_view bytes) {
  const auto* copy = static_cast<const char*>(snapshots.Find(slot));
  return copy && std::string_view(copy, bytes.size()) == bytes;
}

TEST(TheFirstCopyOfASlotOutlastsItsSource) {
  Snapshots snapshots;
  std::string input = "before";
  snapshots.Take(0, input);
  input = "after!";
  snapshots.Take(0, input);
  snapshots.Take(1, input);
  CHECK(Holds(snapshots, 0, "before") && Holds(snapshots, 1, "after!"));
  CHECK_EQ(reinterpret_cast<uintptr_t>(snapshots.Find(1)) % 64, 0u);
}

TEST(HasNoCopyOfAnEmptyInputOrOfALateSlot) {
  Snapshots snapshots;
  snapshots.Take(0, "");
  snapshots.Take(Snapshots::kSlots, "late");
  for (int slot = 0; slot <= Snapshots::kSlots; ++slot) CHECK(!snapshots.Find(slot));
}

TEST(OnlyANeededCopyGoesBeyondTheArena) {
  const std::string whole(Snapshots::kArenaBytes, 'w');
  Snapshots snapshots;
  snapshots.Take(0, whole);
  snapshots.Take(1, "optional");
  snapshots.Take(2, "needed", true);
  snapshots.Take(3, whole + "!", true);
  CHECK(Holds(snapshots, 0, whole) && !snapshots.Find(1));
  CHECK(Holds(snapshots, 2, "needed") && Holds(snapshots, 3, whole + "!"));
}

TEST(ANestedKernelGivesBackItsOwnRoomOnly) {
  const std::string outer_input(Snapshots::kArenaBytes / 2, 'o');
  Snapshots outer;
  outer.Take(0, outer_input);
  for (char letter : {'a', 'b', 'c'}) {
    const std::string input(Snapshots::kArenaBytes / 2, letter);
    Snapshots inner;
    inner.Take(0, input);
    CHECK(Holds(inner, 0, input) && Holds(outer, 0, outer_input));
  }
}

TEST(ThreadsDoNotShareAnArena) {
  OnManyThreads([](int thread) {
    for (int round = 1; round < 200; ++round) {
      const std::string input(round * 37, 'a' + thread);
      Snapshots snapshots;
      for (int slot = 0; slot < Snapshots::kSlots; ++slot) snapshots.Take(slot, input);
      for (int slot = 0; slot < Snapshots::kSlots; ++slot) CHECK(Holds(snapshots, slot, input));
    }
  });
}

}  // namespace
}  // namespace tfndbg::test
