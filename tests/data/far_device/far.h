// FAR, a pluggable device for tests. It behaves like a GPU in the ways that matter to a debugger:
// its addresses fault on the host, its kernels only enqueue work, and freed memory is reused at
// once. tests/far.py builds and loads it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

#include "tensorflow/c/experimental/stream_executor/stream_executor.h"

// Shared with tests/far.py through ctypes. The counters cover both devices.
struct FarState {
  // The times that the host needed the result of kernels that had not yet run.
  std::atomic<int64_t> waits;
  std::atomic<int64_t> kernels;
  std::atomic<int64_t> copies_to_host;
  std::atomic<int64_t> bytes_to_host;
  // The device address of the newest kernel output.
  std::atomic<int64_t> last_output;
  // Faults that a test can switch on.
  std::atomic<int64_t> ignore_dependencies;
  std::atomic<int64_t> fail_copies_to_host;
};
extern "C" FarState far_state;

// The memory behind a device address. Only work that runs on a stream may touch it.
void* Backing(const void* device_address);

// Locks the variable in input 0, and passes the device addresses of its old and new values. They
// are the same unless a tensor still refers to the old one.
void UpdateVariable(struct TF_OpKernelContext* context,
                    const std::function<void(const void* before, void* after)>& enqueue);

// Runs its work in order, on its own thread, and only once something waits for it. So a read that
// is not ordered after a kernel gets stale bytes every time, however the threads are scheduled.
struct SP_Stream_st {
 public:
  // The number of tasks that had been enqueued at some moment.
  using Position = int64_t;

  SP_Stream_st();

  void Enqueue(std::function<void()> task);
  void EnqueueKernel(std::function<void()> task);
  // Later tasks run after everything that is now on `other`.
  void Follow(SP_Stream other);

  Position End();
  // Lets the stream run as far as `position`, and tells whether it is there yet.
  bool Poll(Position position);
  void Wait(Position position);

 private:
  void Release(Position position);
  void Run();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> tasks_;
  // The positions of the kernels that nothing has waited for.
  std::deque<Position> kernels_;
  Position enqueued_ = 0;
  Position released_ = 0;
  Position done_ = 0;
};
