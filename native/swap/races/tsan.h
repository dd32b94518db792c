// The part of TSAN's interface that is used here.
#ifndef TFNDBG_NATIVE_SWAP_RACES_TSAN_H_
#define TFNDBG_NATIVE_SWAP_RACES_TSAN_H_

#include <sanitizer/tsan_interface.h>

#include <cstddef>
#include <cstdint>

// The runtime exports these, but its header does not declare them.
extern "C" {
void __tsan_func_entry(void* caller);
void __tsan_func_exit();
void __tsan_read_range_pc(const void* start, size_t size, void* pc);
void __tsan_write_range_pc(const void* start, size_t size, void* pc);
void __tsan_java_alloc(uintptr_t start, uintptr_t size);
void __tsan_java_free(uintptr_t start, uintptr_t size);
void __tsan_ignore_thread_begin();
void __tsan_ignore_thread_end();
void AnnotateIgnoreSyncBegin(const char* file, int line);
void AnnotateIgnoreSyncEnd(const char* file, int line);
}

namespace tfndbg::races {

// What came before a Release is ordered before what follows a later Acquire of the same key.
inline void Release(const void* key) { __tsan_release(const_cast<void*>(key)); }
inline void Acquire(const void* key) { __tsan_acquire(const_cast<void*>(key)); }

// In this scope, locks order nothing. Those of a pool's queue, or our own, would hide races.
struct IgnoreLocks {
  IgnoreLocks() { AnnotateIgnoreSyncBegin(__FILE__, __LINE__); }
  ~IgnoreLocks() { AnnotateIgnoreSyncEnd(__FILE__, __LINE__); }
};

struct IgnoreAccesses {
  IgnoreAccesses() { __tsan_ignore_thread_begin(); }
  ~IgnoreAccesses() { __tsan_ignore_thread_end(); }
};

// Only the interface for a JVM's heap can clear TSAN's memory of an arbitrary range.
inline void ForgetAccesses(uintptr_t start, uintptr_t end) {
  __tsan_java_alloc(start, end - start);
  __tsan_java_free(start, end - start);
}

}  // namespace tfndbg::races

#endif  // TFNDBG_NATIVE_SWAP_RACES_TSAN_H_
