// The processor's sticky flags, which say whether arithmetic has made a NaN or an infinity of
// finite numbers. Reading them costs the same for any size of tensor. Needs no TensorFlow.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_FLOAT_FLAGS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_FLOAT_FLAGS_H_

#include <atomic>
#include <cstdint>

namespace tfndbg {

enum class FlagState : uint8_t { kUnknown, kClear, kRaised };

// Clears the calling thread's flags for invalid operations, division by zero and overflow. Returns
// those that were set.
unsigned TakeFloatFlags();
// Sets those again. Returns whether any had been raised meanwhile.
bool RestoreFloatFlags(unsigned taken);
// False under an emulator that keeps no flags, such as valgrind.
bool FloatFlagsWork();

// Collects the flags of the pool tasks of one thread's current kernel call. Each thread has flags
// of its own, and a task wakes its kernel before it ends, so a call may end with tasks unaccounted
// for. Their late reports are ignored.
class alignas(64) ShardFlags {
 public:
  void Reset(uint64_t call) { word_.store(Tag(call), std::memory_order_relaxed); }
  void NoteScheduled(uint64_t call) { Update(call, kOneTask, 0); }
  void NoteEnded(uint64_t call, bool raised) { Update(call, -kOneTask, raised ? kRaisedBit : 0); }
  // kUnknown while a task has not ended.
  FlagState state() const;

 private:
  // From the top: the low half of the call's id, the number of open tasks, and whether one raised.
  static constexpr uint64_t kRaisedBit = 1, kOneTask = 2;
  static uint64_t Tag(uint64_t call) { return call << 32; }
  void Update(uint64_t call, uint64_t added, uint64_t bits);

  std::atomic<uint64_t> word_ = 0;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_FLOAT_FLAGS_H_
