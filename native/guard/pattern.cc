#include "native/guard/pattern.h"

#include <algorithm>

namespace tfndbg::guard {
namespace {

// An integer that started from the pattern and was added to stays this near it.
constexpr uint32_t kNear32 = 1 << 10;
constexpr uint64_t kNear64 = 1 << 20;

// What Fill leaves in a value at this address.
template <typename Value>
Value PatternAt(const Value* address) {
  return static_cast<Value>(kPattern >> reinterpret_cast<uintptr_t>(address) % 8 * 8);
}

// Without an early exit, so that it is vectorized.
template <typename Value, typename Test>
bool Any(const Value* values, size_t count, Test test) {
  Value found = 0;
  for (size_t i = 0; i < count; ++i) found |= -Value(test(values[i]));
  return found;
}

// `suspect` tests a value quickly, and `confirmed` is given the index of each that it passes.
template <typename Value, typename Suspect, typename Confirmed>
Unwritten Find(const Value* values, size_t count, Suspect suspect, Confirmed confirmed) {
  Unwritten found;
  if (!Any(values, count, suspect)) return found;
  for (size_t i = 0; i < count; ++i) {
    if (suspect(values[i]) && confirmed(i) && found.count++ == 0) found.first = i;
  }
  return found;
}

// `parts` is 2 for complex numbers. Signs are ignored, since negation keeps a NaN's payload.
template <typename Bits>
Unwritten InFloats(const void* data, size_t count, size_t parts = 1) {
  static constexpr Bits kMagnitude = Bits(~Bits{0}) >> 1;
  // The pattern has no more than two magnitudes in any type.
  static constexpr Bits kOne = Bits(kPattern) & kMagnitude;
  static constexpr Bits kOther = Bits(kPattern >> 8 * sizeof(Bits) % 64) & kMagnitude;
  const auto* values = static_cast<const Bits*>(data);
  const auto is_suspect = [](Bits bits) { return (bits & kOne & kOther) == (kOne & kOther); };
  const auto is_pattern = [&](size_t i) {
    return (values[i] & kMagnitude) == kOne || (values[i] & kMagnitude) == kOther;
  };
  Unwritten found = Find(values, count * parts, is_suspect, [&](size_t i) {
    return is_pattern(i) && (i % parts == 0 || !is_pattern(i - 1));
  });
  if (found.count) found.first /= parts;
  return found;
}

// Any integer can be a true value, so each rule below asks for enough bits that random data meets
// it about once in 2^40 values, or once in 2^31 tensors.
Unwritten InInt64s(const void* data, size_t count) {
  const auto is_near = [](uint64_t value) { return value - kPattern + kNear64 < 2 * kNear64; };
  return Find(static_cast<const uint64_t*>(data), count, is_near, [](size_t) { return true; });
}

Unwritten InInt32s(const void* data, size_t count) {
  const auto* values = static_cast<const uint32_t*>(data);
  const auto is_suspect = [](uint32_t value) { return value >> 20 == kPattern >> 52; };
  const auto is_near = [&](size_t i) {
    return values[i] - PatternAt(values + i) + kNear32 < 2 * kNear32;
  };
  return Find(values, count, is_suspect, [&](size_t i) {
    const bool first = i == 0, last = i + 1 == count;
    if ((first || last) && values[i] == PatternAt(values + i)) return true;
    return is_near(i) && ((!first && is_near(i - 1)) || (!last && is_near(i + 1)));
  });
}

// Only runs of at least 8 bytes count.
template <typename Value>
Unwritten InSmallIntegers(const void* data, size_t count) {
  const auto* values = static_cast<const Value*>(data);
  Unwritten found;
  if (!Any(values, count, [](Value value) { return value == Value(kPattern); })) return found;
  for (size_t start = 0, end; start < count; start = end + 1) {
    for (end = start; end < count && values[end] == PatternAt(values + end);) ++end;
    if ((end - start) * sizeof(Value) < 8) continue;
    if (found.count == 0) found.first = start;
    found.count += end - start;
  }
  return found;
}

Unwritten InBools(const void* data, size_t count) {
  const auto* values = static_cast<const uint8_t*>(data);
  return Find(
      values, count, [](uint8_t value) { return value > 1; },
      [&](size_t i) { return values[i] == PatternAt(values + i); });
}

}  // namespace

void Fill(char* start, size_t bytes) {
  std::fill_n(reinterpret_cast<uint64_t*>(start), bytes / sizeof kPattern, kPattern);
}

const char* FirstChanged(const char* start, const char* end) {
  const auto is_intact = [](const char* byte) { return *byte == PatternAt(byte); };
  while (start < end && reinterpret_cast<uintptr_t>(start) % 8 && is_intact(start)) ++start;
  const size_t words = reinterpret_cast<uintptr_t>(start) % 8 ? 0 : (end - start) / 8;
  uint64_t changed = 0;
  for (size_t i = 0; i < words; ++i)
    changed |= reinterpret_cast<const uint64_t*>(start)[i] ^ kPattern;
  if (!changed) start += words * 8;
  while (start < end && is_intact(start)) ++start;
  return start;
}

Unwritten FindUnwritten(Element element, const void* values, size_t count) {
  switch (element) {
    case Element::kFloat16:
    case Element::kBfloat16:
      return InFloats<uint16_t>(values, count);
    case Element::kFloat32:
      return InFloats<uint32_t>(values, count);
    case Element::kFloat64:
      return InFloats<uint64_t>(values, count);
    case Element::kComplex64:
      return InFloats<uint32_t>(values, count, 2);
    case Element::kComplex128:
      return InFloats<uint64_t>(values, count, 2);
    case Element::kInt8:
    case Element::kUint8:
      return InSmallIntegers<uint8_t>(values, count);
    case Element::kInt16:
    case Element::kUint16:
      return InSmallIntegers<uint16_t>(values, count);
    case Element::kInt32:
    case Element::kUint32:
      return InInt32s(values, count);
    case Element::kInt64:
    case Element::kUint64:
      return InInt64s(values, count);
    case Element::kBool:
      return InBools(values, count);
  }
  return {};
}

void ErasePattern(char* start, size_t bytes) {
  auto* words = reinterpret_cast<uint32_t*>(start);
  bool erased = false;
  for (uint32_t* word = words; word < words + bytes / 4; ++word) {
    if ((erased = *word == PatternAt(word))) *word = 0;
  }
  // By themselves, the last few bytes may well be data.
  char *rest = start + bytes / 4 * 4, *end = start + bytes;
  if (erased && FirstChanged(rest, end) == end) std::fill(rest, end, 0);
}

}  // namespace tfndbg::guard
