// Reads and replaces virtual functions, as the Itanium C++ ABI lays them out.
#ifndef TFNDBG_NATIVE_ABI_VTABLE_H_
#define TFNDBG_NATIVE_ABI_VTABLE_H_

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace tfndbg {

// A pointer to a virtual member holds its offset in the vtable, plus one.
template <typename Member>
size_t VtableIndex(Member member) {
  uintptr_t offset;
  std::memcpy(&offset, &member, sizeof offset);
  return offset / sizeof(void*);
}

inline void** VtableOf(const void* object) { return *static_cast<void** const*>(object); }

// The page stays writable: it may hold data that the loader never protected.
template <typename Function>
bool PatchVtable(void** slot, Function* function) {
  const uintptr_t page_size = sysconf(_SC_PAGESIZE);
  void* page = reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(slot) & ~(page_size - 1));
  if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) return false;
  __atomic_store_n(slot, reinterpret_cast<void*>(function), __ATOMIC_RELEASE);
  return true;
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_ABI_VTABLE_H_
