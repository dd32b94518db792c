// Turns on Eigen's assertions without undefining NDEBUG, which the wheel's class layouts depend on.
#ifndef TFNDBG_NATIVE_SWAP_EIGEN_CHECKS_H_
#define TFNDBG_NATIVE_SWAP_EIGEN_CHECKS_H_

#include <sanitizer/common_interface_defs.h>

#define TFNDBG_TEXT_OF(text) #text
#define TFNDBG_LINE_OF(line) TFNDBG_TEXT_OF(line)

// A failed assertion reaches __builtin_unreachable, so UBSAN prints the stack and ends the process.
#define EIGEN_INTERNAL_DEBUGGING
#define eigen_assert(...)                                                         \
  ((__VA_ARGS__) ? void()                                                         \
                 : (__sanitizer_report_error_summary(__FILE__ ":" TFNDBG_LINE_OF( \
                        __LINE__) ": Eigen check failed: " #__VA_ARGS__),         \
                    __builtin_unreachable()))

#endif  // TFNDBG_NATIVE_SWAP_EIGEN_CHECKS_H_
