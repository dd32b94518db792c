// Must be included first. Under a sanitizer, Abseil and protobuf would otherwise change their
// layouts, and poison memory that the wheel's own code then uses.
#ifndef TFNDBG_NATIVE_SWAP_WHEEL_LAYOUT_H_
#define TFNDBG_NATIVE_SWAP_WHEEL_LAYOUT_H_

#include "absl/base/config.h"

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_LEAK_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER

#endif  // TFNDBG_NATIVE_SWAP_WHEEL_LAYOUT_H_
