// Follows work from the thread that asks for it to the pool threads that do it.
#ifndef TFNDBG_NATIVE_HOOK_ORIGIN_H_
#define TFNDBG_NATIVE_HOOK_ORIGIN_H_

#include <cstdint>

namespace tfndbg {

constexpr int kMaxWatches = 4;

struct Call;
struct Node;

// How one watch sees a kernel call. A watch can end, and another take its slot, while a kernel
// runs.
struct View {
  uint64_t watch_serial;
  Node* node;
  int64_t step;
  bool recorded;  // false if the filters passed the call over
};

// On whose behalf a thread is working; all zero for nobody's.
struct Origin {
  // The top-level call.
  uint32_t function;
  int64_t step;
  // The innermost kernel call. `call` may dangle: a pool's task can outlive the kernel that gave
  // it.
  uint64_t call_id;
  const Call* call;
  View views[kMaxWatches];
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
