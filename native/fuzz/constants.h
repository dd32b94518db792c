// The constants in the kernel's code, which chance alone would take too long to hit.
#ifndef TFNDBG_NATIVE_FUZZ_CONSTANTS_H_
#define TFNDBG_NATIVE_FUZZ_CONSTANTS_H_

#include <string>

#include "native/fuzz/random.h"

namespace tfndbg::fuzz {

// One that the kernel has compared a value with so far.
int64_t ComparedConstant(Random& random);
// A short string literal of its source files.
std::string SourceWord(Random& random);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_CONSTANTS_H_
