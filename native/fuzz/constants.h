// Constants from the kernel's code, which random mutation would take too long to guess.
#ifndef TFNDBG_NATIVE_FUZZ_CONSTANTS_H_
#define TFNDBG_NATIVE_FUZZ_CONSTANTS_H_

#include <string>

#include "native/fuzz/random.h"

namespace tfndbg::fuzz {

// A constant that the kernel has used in a comparison, or one next to it.
int64_t ComparedConstant(Random& random);
// A short string literal from the kernel's source files.
std::string SourceWord(Random& random);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_CONSTANTS_H_
