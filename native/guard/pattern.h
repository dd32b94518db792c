// The bytes that new memory is filled with, and how to tell that a tensor still has them.
#ifndef TFNDBG_NATIVE_GUARD_PATTERN_H_
#define TFNDBG_NATIVE_GUARD_PATTERN_H_

#include <cstddef>
#include <cstdint>

#include "native/health/health.h"

namespace tfndbg::guard {

// A quiet NaN in every float type, with a payload that no instruction makes. Arithmetic passes the
// payload on, so a sum that started from unwritten memory still has it. The two halves differ,
// so that an int32 that is repeated does not look like it.
constexpr uint64_t kPattern = 0x7ffdfffa7ffafffd;

// `start` and `bytes` are multiples of 8.
void Fill(char* start, size_t bytes);

// The first byte in [start, end) that is not as Fill left it, or `end`.
const char* FirstChanged(const char* start, const char* end);

struct Unwritten {
  int64_t first = -1;
  int64_t count = 0;
};

// The elements that were not written, or were computed from memory that was not.
Unwritten FindUnwritten(Element element, const void* values, size_t count);

// Zeroes what is left of the pattern in a buffer that starts at a multiple of 8.
void ErasePattern(char* start, size_t bytes);

}  // namespace tfndbg::guard

#endif  // TFNDBG_NATIVE_GUARD_PATTERN_H_
