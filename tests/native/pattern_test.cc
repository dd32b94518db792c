#include "native/guard/pattern.h"

#include <cmath>
#include <cstring>
#include <random>

#include "tests/native/check.h"

namespace tfndbg::guard {
namespace {

struct Type {
  Element element;
  size_t bytes;
  // How many values in a row, in the middle of a tensor, it takes to be found.
  size_t shortest;
};

constexpr Type kTypes[] = {
    {Element::kFloat16, 2, 1}, {Element::kBfloat16, 2, 1},  {Element::kFloat32, 4, 1},
    {Element::kFloat64, 8, 1}, {Element::kComplex64, 8, 1}, {Element::kComplex128, 16, 1},
    {Element::kInt8, 1, 8},    {Element::kInt16, 2, 4},     {Element::kInt32, 4, 2},
    {Element::kInt64, 8, 1},   {Element::kUint8, 1, 8},     {Element::kUint16, 2, 4},
    {Element::kUint32, 4, 2},  {Element::kUint64, 8, 1},    {Element::kBool, 1, 1},
};

alignas(64) char buffer[1 << 20];

TEST(FindsExactlyTheValuesThatWereLeftOut) {
  std::mt19937 random(1);
  for (const auto& [element, bytes, shortest] : kTypes) {
    for (int round = 0; round < 300; ++round) {
      const size_t before = random() % 70, left = shortest + random() % 40, after = random() % 70;
      test::current_case = std::to_string(int(element)) + ", round " + std::to_string(round);
      Fill(buffer, 4096);
      std::memset(buffer, round % 2, before * bytes);
      std::memset(buffer + (before + left) * bytes, round % 2, after * bytes);
      const Unwritten found = FindUnwritten(element, buffer, before + left + after);
      CHECK_EQ(found.first, int64_t(before));
      CHECK_EQ(found.count, int64_t(left));
      CHECK_EQ(FindUnwritten(element, buffer, before).count, 0);
    }
  }
}

template <typename Value>
void CheckSum(Element element) {
  Fill(buffer, 64);
  auto* values = reinterpret_cast<volatile Value*>(buffer);
  for (int i = 0; i < 4; ++i) values[i] = values[i] + Value(i - 1);
  CHECK_EQ(FindUnwritten(element, buffer, 4).count, 4);
}

TEST(ASumThatStartedUnwrittenIsFound) {
  CheckSum<float>(Element::kFloat32);
  CheckSum<double>(Element::kFloat64);
  CheckSum<int32_t>(Element::kInt32);
  CheckSum<int64_t>(Element::kInt64);
}

TEST(OneInt32CountsOnlyAtAnEnd) {
  constexpr auto kHalf = static_cast<uint32_t>(kPattern);
  alignas(8) const uint32_t values[] = {kHalf, 0, kHalf, 0, kHalf};
  CHECK_EQ(FindUnwritten(Element::kInt32, values, 5).count, 2);
}

TEST(RepeatedOrConsecutiveIdsAreNotThePattern) {
  for (const uint32_t id : {uint32_t(kPattern), uint32_t(kPattern >> 32)}) {
    alignas(8) const uint32_t values[] = {0, id, id, id, id + 1, id + 2, 0};
    CHECK_EQ(FindUnwritten(Element::kInt32, values, 7).count, 0);
  }
}

TEST(OrdinaryNansAndRandomIntegersAreNotThePattern) {
  for (const int byte : {0xff, 0x7f}) {
    std::memset(buffer, byte, 64);
    for (const Type& type : kTypes) {
      if (type.element != Element::kBool) CHECK_EQ(FindUnwritten(type.element, buffer, 4).count, 0);
    }
  }
  const float nans[] = {NAN, -NAN, INFINITY};
  CHECK_EQ(FindUnwritten(Element::kFloat32, nans, 3).count, 0);
  std::mt19937 random(2);
  for (char& byte : buffer) byte = random();
  for (const auto& [element, bytes, shortest] : kTypes) {
    if (element < Element::kInt8 || element == Element::kBool) continue;
    CHECK_EQ(FindUnwritten(element, buffer, sizeof buffer / bytes).count, 0);
  }
}

TEST(FindsTheFirstChangedByteAtAnyAlignment) {
  for (int start = 0; start < 9; ++start) {
    for (int end = start; end < 90; ++end) {
      for (int changed = 0; changed < 92; ++changed) {
        Fill(buffer, 128);
        buffer[changed] ^= 1;
        const int expected = changed >= start && changed < end ? changed : end;
        CHECK_EQ(FirstChanged(buffer + start, buffer + end) - buffer, expected);
      }
    }
  }
}

TEST(ErasingKeepsWhatWasWrittenAndThePadding) {
  Fill(buffer, 64);
  std::memcpy(buffer + 4, "kept", 4);
  ErasePattern(buffer, 14);
  CHECK(std::memcmp(buffer, "\0\0\0\0kept\0\0\0\0\0\0", 14) == 0);
  CHECK(FirstChanged(buffer + 14, buffer + 64) == buffer + 64);
  Fill(buffer, 64);
  std::memcpy(buffer, "data", 4);
  ErasePattern(buffer, 5);
  CHECK(FirstChanged(buffer + 4, buffer + 64) == buffer + 64);
}

}  // namespace
}  // namespace tfndbg::guard
