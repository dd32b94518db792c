#include <thread>

#include "far.h"

FarState far_state;

namespace {
// Like a GPU's launch queue, this one does not grow without bound.
constexpr int kMaxHeldTasks = 4096;
}  // namespace

SP_Stream_st::SP_Stream_st() {
  std::thread([this] { Run(); }).detach();
}

void SP_Stream_st::Enqueue(std::function<void()> task) {
  std::lock_guard lock(mutex_);
  tasks_.push_back(std::move(task));
  if (++enqueued_ - released_ > kMaxHeldTasks) {
    released_ = enqueued_ - kMaxHeldTasks / 2;
    while (!kernels_.empty() && kernels_.front() <= released_) kernels_.pop_front();
    changed_.notify_all();
  }
}

void SP_Stream_st::EnqueueKernel(std::function<void()> task) {
  ++far_state.kernels;
  Enqueue(std::move(task));
  std::lock_guard lock(mutex_);
  if (enqueued_ > released_) kernels_.push_back(enqueued_);
}

void SP_Stream_st::Follow(SP_Stream other) {
  if (other != this) Enqueue([other, end = other->End()] { other->Wait(end); });
}

SP_Stream_st::Position SP_Stream_st::End() {
  std::lock_guard lock(mutex_);
  return enqueued_;
}

bool SP_Stream_st::Poll(Position position) {
  std::lock_guard lock(mutex_);
  Release(position);
  return done_ >= position;
}

void SP_Stream_st::Wait(Position position) {
  std::unique_lock lock(mutex_);
  Release(position);
  changed_.wait(lock, [&] { return done_ >= position; });
}

void SP_Stream_st::Release(Position position) {
  if (position <= released_) return;
  released_ = position;
  if (!kernels_.empty() && kernels_.front() <= position) ++far_state.waits;
  while (!kernels_.empty() && kernels_.front() <= position) kernels_.pop_front();
  changed_.notify_all();
}

void SP_Stream_st::Run() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return done_ < released_; });
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
    ++done_;
    changed_.notify_all();
  }
}
