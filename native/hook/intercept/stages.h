#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_STAGES_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_STAGES_H_

#include "native/hook/intercept/call.h"

namespace tfndbg {

// The address of the tf.data data set in a variant tensor, or null.
const void* DatasetIn(const tf::Tensor& tensor);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_STAGES_H_
