#include "native/fuzz/constants.h"

#include <vector>

#include "absl/strings/str_split.h"

// The kernel's short string literals, separated by spaces. Generated at link time.
extern "C" const char tfndbg_source_words[];

namespace tfndbg::fuzz {
namespace {

constexpr size_t kSlots = 251;
bool taken[kSlots];
int64_t constants[kSlots];
size_t constant_count = 0;

void NoteConstant(int64_t value) {
  if (bool& slot = taken[uint64_t(value) % kSlots]; !slot) {
    slot = true;
    constants[constant_count++ % kSlots] = value;
  }
}

}  // namespace

// These replace libFuzzer's own hooks, which keep only the last few comparisons.
extern "C" void __wrap___sanitizer_cov_trace_const_cmp4(int32_t constant, int32_t) {
  NoteConstant(constant);
}
extern "C" void __wrap___sanitizer_cov_trace_const_cmp8(int64_t constant, int64_t) {
  NoteConstant(constant);
}
// `cases` holds the number of cases, their width in bits, and then their values.
extern "C" void __wrap___sanitizer_cov_trace_switch(uint64_t, const uint64_t* cases) {
  for (uint64_t i = 0; i < cases[0]; ++i) NoteConstant(cases[2 + i]);
}

int64_t ComparedConstant(Random& random) {
  const uint64_t constant = constants[random.Below(std::min(constant_count, kSlots))];
  return constant + random.OneOf({0, 0, -1, 1});
}

std::string SourceWord(Random& random) {
  static const auto& words =
      *new std::vector<std::string>(absl::StrSplit(tfndbg_source_words, ' '));
  return random.Among(words);
}

}  // namespace tfndbg::fuzz
