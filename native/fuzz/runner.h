// Calls a kernel as an executor would, on a device of its own.
#ifndef TFNDBG_NATIVE_FUZZ_RUNNER_H_
#define TFNDBG_NATIVE_FUZZ_RUNNER_H_

#include "native/fuzz/target.h"

namespace tfndbg::fuzz {

// RESOURCE_EXHAUSTED stands for every kind of oversized allocation.
absl::Status Run(const Call& call, const tf::OpDef& op);
// As tracing would: with the inputs' values, with only their ranks, and with nothing known.
void RunShapeFunction(const Call& call);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_RUNNER_H_
