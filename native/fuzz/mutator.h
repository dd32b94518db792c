// Mutates calls. Most mutations keep a call valid, and some make it slightly invalid.
#ifndef TFNDBG_NATIVE_FUZZ_MUTATOR_H_
#define TFNDBG_NATIVE_FUZZ_MUTATOR_H_

#include "native/fuzz/random.h"
#include "native/fuzz/target.h"

namespace tfndbg::fuzz {

// Empty if no kernel matches the randomly chosen attributes.
std::optional<Call> NewCall(Target& target, Random& random);
void Mutate(Call& call, Target& target, Random& random);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_MUTATOR_H_
