// Finds the code that a kernel will run.
#ifndef TFNDBG_NATIVE_ABI_KERNEL_CODE_H_
#define TFNDBG_NATIVE_ABI_KERNEL_CODE_H_

#include <link.h>

#include "native/abi/vtable.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {

inline void** ComputeSlot(tensorflow::OpKernel& kernel) {
  return VtableOf(&kernel) + (kernel.AsAsync()
                                  ? VtableIndex(&tensorflow::AsyncOpKernel::ComputeAsync)
                                  : VtableIndex(&tensorflow::OpKernel::Compute));
}

// The path of the library whose code holds `address`, or null. It is the loader's own string, so
// pointers can be compared. dladdr would also search the wheel's symbols, which takes milliseconds.
inline const char* LibraryOfCode(const void* address) {
  struct Query {
    uintptr_t address;
    const char* library;
  } query = {reinterpret_cast<uintptr_t>(address), nullptr};
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* data) {
        Query& query = *static_cast<Query*>(data);
        for (int i = 0; i < library->dlpi_phnum; ++i) {
          const auto& segment = library->dlpi_phdr[i];
          if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) &&
              query.address - library->dlpi_addr - segment.p_vaddr < segment.p_memsz) {
            query.library = library->dlpi_name;
          }
        }
        return int{query.library != nullptr};
      },
      &query);
  return query.library;
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_ABI_KERNEL_CODE_H_
