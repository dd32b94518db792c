#include "native/hook/watch/float_flags.h"

#include <xmmintrin.h>

#include <cfloat>

namespace tfndbg {
namespace {

constexpr unsigned kNonFiniteFlags = _MM_EXCEPT_INVALID | _MM_EXCEPT_DIV_ZERO | _MM_EXCEPT_OVERFLOW;

}  // namespace

// Writing the register is far slower than reading it, and a healthy program needs no write.
unsigned TakeFloatFlags() {
  const unsigned status = _mm_getcsr(), taken = status & kNonFiniteFlags;
  if (taken) _mm_setcsr(status & ~taken);
  return taken;
}

bool RestoreFloatFlags(unsigned taken) {
  const unsigned status = _mm_getcsr();
  if (taken & ~status) _mm_setcsr(status | taken);
  return status & kNonFiniteFlags;
}

bool FloatFlagsWork() {
  const unsigned saved = _mm_getcsr();
  _mm_setcsr(_MM_MASK_MASK);
  volatile float largest = FLT_MAX;
  largest = largest * largest;
  const bool raised = _mm_getcsr() & _MM_EXCEPT_OVERFLOW;
  _mm_setcsr(saved);
  return raised;
}

FlagState ShardFlags::state() const {
  const uint32_t tasks = word_.load(std::memory_order_acquire);
  if (tasks & kRaisedBit) return FlagState::kRaised;
  return tasks ? FlagState::kUnknown : FlagState::kClear;
}

void ShardFlags::Update(uint64_t call, uint64_t added, uint64_t bits) {
  uint64_t word = word_.load(std::memory_order_relaxed);
  while (Tag(word >> 32) == Tag(call) &&
         !word_.compare_exchange_weak(word, (word + added) | bits, std::memory_order_release,
                                      std::memory_order_relaxed)) {
  }
}

}  // namespace tfndbg
