// Tells TSAN of the locks and waits whose code is in the wheel. builder/tsan_wrappers.py says which
// functions each of these wraps.
#include "absl/synchronization/notification.h"
#include "native/swap/races/fibers.h"
#include "native/swap/races/tsan.h"

namespace tfndbg::races {
namespace {

// Each wrapped function takes up to five words, and returns one or none.
using Wrapped = long (*)(char*, char*, long, long, long);

// Readers release to a key of their own, which other readers do not acquire.
const char* ReadersKey(const char* mutex) { return mutex + 1; }

void AcquireAsWriter(const char* mutex) {
  Acquire(mutex);
  Acquire(ReadersKey(mutex));
}

const void* KeyOfNotification(const char* notification) {
  // HasBeenNotified may be inline, and then it is an atomic load of this field.
  return &reinterpret_cast<const absl::Notification*>(notification)->notified_yet_;
}

bool IsTrue(long result) { return result & 0xff; }

}  // namespace

// Accesses are ignored, since Abseil evaluates waiters' conditions while it passes a lock on.
#define TFNDBG_WRAPPER(name, before, after)                                              \
  TFNDBG_EXPORT long tfndbg_tsan_##name(char* self, char* other, long c, long d, long e, \
                                        Wrapped real) {                                  \
    const IgnoreAccesses ignore;                                                         \
    before;                                                                              \
    const long result = real(self, other, c, d, e);                                      \
    after;                                                                               \
    return result;                                                                       \
  }

TFNDBG_WRAPPER(lock, , AcquireAsWriter(self))
TFNDBG_WRAPPER(try_lock, , if (IsTrue(result)) AcquireAsWriter(self))
TFNDBG_WRAPPER(acquire, , Acquire(self))
TFNDBG_WRAPPER(try_acquire, , if (IsTrue(result)) Acquire(self))
TFNDBG_WRAPPER(release, Release(self), )
TFNDBG_WRAPPER(unlock_shared, Release(ReadersKey(self)), )
TFNDBG_WRAPPER(await, Release(self), AcquireAsWriter(self))
TFNDBG_WRAPPER(wait_with_mutex, Release(other), AcquireAsWriter(other))
// A mutex_lock is a pointer to its mutex.
TFNDBG_WRAPPER(wait_with_lock, const char* mutex = *reinterpret_cast<char**>(other);
               Release(mutex), AcquireAsWriter(mutex))
TFNDBG_WRAPPER(notify, Release(KeyOfNotification(self)), )
TFNDBG_WRAPPER(wait_for_notification, , Acquire(KeyOfNotification(self)))
TFNDBG_WRAPPER(count_down, Release(self), if (IsTrue(result)) Acquire(self))

#undef TFNDBG_WRAPPER

}  // namespace tfndbg::races
