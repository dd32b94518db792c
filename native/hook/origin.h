// Follows work from the thread that asks for it to the pool threads that do it.
#ifndef TFNDBG_NATIVE_HOOK_ORIGIN_H_
#define TFNDBG_NATIVE_HOOK_ORIGIN_H_

#include <cstdint>

namespace tfndbg {

// The top-level call on whose behalf a thread is working; all zero for none.
struct Origin {
  uint32_t function;
  int64_t step;
};

Origin& CurrentOrigin();

class ScopedOrigin {
 public:
  explicit ScopedOrigin(const Origin& origin) : current_(CurrentOrigin()), saved_(current_) {
    current_ = origin;
  }
  ~ScopedOrigin() { current_ = saved_; }

 private:
  Origin& current_;
  const Origin saved_;
};

// Returns false while TensorFlow's profiler holds the pools' one listener.
bool FollowThreadPools();
void StopFollowingThreadPools();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_ORIGIN_H_
