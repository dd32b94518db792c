// What nearly every kernel includes. It is precompiled once, with no sanitizer, so that sanitized
// kernels too see Abseil and protobuf as the wheel does.
#ifndef TFNDBG_NATIVE_SWAP_PRELUDE_H_
#define TFNDBG_NATIVE_SWAP_PRELUDE_H_

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/register_types.h"
#include "tensorflow/core/framework/variant_op_registry.h"
#include "unsupported/Eigen/CXX11/Tensor"

#endif  // TFNDBG_NATIVE_SWAP_PRELUDE_H_
