// Changes a call in ways that mostly keep it valid, and that now and then just break it.
#ifndef TFNDBG_NATIVE_FUZZ_MUTATOR_H_
#define TFNDBG_NATIVE_FUZZ_MUTATOR_H_

#include "native/fuzz/random.h"
#include "native/fuzz/target.h"

namespace tfndbg::fuzz {

// Empty if the attributes that it drew suit no kernel.
std::optional<Call> NewCall(Target& target, Random& random);
void Mutate(Call& call, Target& target, Random& random);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_MUTATOR_H_
