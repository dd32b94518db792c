// The parts of a CallKey that are the same for every watch. Watch::Locate adds the rest.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_CALL_KEYS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_CALL_KEYS_H_

#include <time.h>

#include "native/hook/intercept/call.h"

namespace tfndbg {

inline CallKey KeyOf(const Origin& origin, uint32_t thread, int64_t time_ns) {
  return {origin.call_id, time_ns, origin.step, origin.function, 0, thread, 0};
}

inline uint32_t IterationOf(const Call& call) {
  return std::max<int64_t>(call.context->frame_iter().iter_id, 0);
}

// Accurate to a few milliseconds, which is enough to say how long something has been pending.
inline int64_t CoarseNanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_CALL_KEYS_H_
