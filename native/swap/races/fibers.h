// Gives each kernel call, and each of its shards, a TSAN fiber: a thread that only TSAN knows. Two
// shards are then unordered even if one real thread runs both.
//
// TSAN cannot see the executor's edges, nor tensors' reference counts. In their place, a call that
// has ended is ordered before everything that happens later. overlap.h keeps that from hiding
// races.
//
// Rebuilt code that no call has led to, such as an iterator, is not checked, since its order is
// unknown.
#ifndef TFNDBG_NATIVE_SWAP_RACES_FIBERS_H_
#define TFNDBG_NATIVE_SWAP_RACES_FIBERS_H_

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>

#include "absl/functional/function_ref.h"

// What rebuilt libraries and Python call. Everything else is hidden.
#define TFNDBG_EXPORT extern "C" __attribute__((visibility("default")))

namespace tfndbg::races {

// What happened in at least one call of an op. As in kernels/races.py.
enum Coverage {
  kRan = 1,
  kSplit = 2,
  kOverlapped = 4,
  kSeveralThreads = 8,
  kPerThreadState = 16,
  kForked = 32,
};

// Counts the releases to its own address, so that a fiber can cheaply tell when to acquire it.
using Progress = std::atomic<uint64_t>;

// It lives until the last of its shards has ended.
class Call : public std::enable_shared_from_this<Call> {
 public:
  Call(std::string op, uint64_t number, std::atomic<int>& coverage)
      : op_(std::move(op)), number_(number), coverage_(coverage) {}
  ~Call();

  // For TSAN's report, from which findings/crash/races.py reads it.
  void Name(void* fiber, const char* role) const;
  // TSAN drops a race if it no longer has the history of both sides, and it soon reuses the history
  // of a destroyed fiber.
  void DestroyLater(void* fiber);
  Progress* NewProgress();
  void Note(Coverage what) { coverage_ |= what; }

 private:
  const std::string op_;
  const uint64_t number_;
  std::atomic<int>& coverage_;
  std::mutex mutex_;
  std::deque<void*> fibers_;
  std::deque<Progress> progress_;
};

// What a thread is doing for us. A default one stands for the wheel's own work.
struct Activity {
  Call* call = nullptr;
  // Also true on a std::thread that rebuilt code started, which may serve many calls.
  bool is_checked = false;
  bool is_shard = false;
  bool follows_thread = false;
  // Of rebuilt code.
  int frames = 0;
  uint64_t ends_seen = 0;
  // The wheel's code may split work that calls back into rebuilt code, as LinearAlgebraOp does, and
  // wait for it unseen. Its tasks report each callback to the fiber that called the wheel.
  Progress *reports_to = nullptr, *callbacks = nullptr;
  uint64_t callbacks_seen = 0;
};

class ScopedActivity {
 public:
  explicit ScopedActivity(Activity activity = {});
  ~ScopedActivity();

 private:
  const Activity outer_;
};

Activity& CurrentActivity();

// The call that this thread works for, or null.
inline Call* CurrentCall() { return CurrentActivity().call; }

// Whether `probe` runs any rebuilt code.
bool EntersRebuiltCode(absl::FunctionRef<void()> probe);

// For the rest of this thread's life, including the destructors of its thread-local variables.
void CheckThisThread();

enum class Role { kCall, kShard };

// Runs `body` on a new fiber, which is ordered after what was released to `start`.
void RunOnFiber(Call& call, Role role, const void* start, absl::FunctionRef<void()> body);

// Orders all that this fiber has done before whatever any fiber does from now on.
void Publish();

// Orders this fiber after what was published or reported to it.
void CatchUp();

// Orders this fiber after the earlier ones of its real thread. For code that asks which thread it
// is on, and so may share that thread's scratch space with them.
void FollowThread();

}  // namespace tfndbg::races

#endif  // TFNDBG_NATIVE_SWAP_RACES_FIBERS_H_
