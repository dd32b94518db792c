// What nearly every kernel includes. It is precompiled once for each set of sanitizers.
#ifndef TFNDBG_NATIVE_SWAP_PRELUDE_H_
#define TFNDBG_NATIVE_SWAP_PRELUDE_H_

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/register_types.h"
#include "unsupported/Eigen/CXX11/Tensor"

#endif  // TFNDBG_NATIVE_SWAP_PRELUDE_H_
