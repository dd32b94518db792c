#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_FUNCTIONS_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_FUNCTIONS_H_

#include <string>

#include "native/hook/intercept/origin.h"

namespace tfndbg {

// The name that the function had before it was split between devices. It must still be running.
std::string FunctionName(const FunctionRun& run);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_FUNCTIONS_H_
