#include "native/swap/races/overlap.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <string>
#include <string_view>

#include "native/swap/races/tsan.h"

namespace tfndbg::races {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Threads are read one by one, so a single pass can miss work that moves between two of them.
constexpr int kQuietPasses = 3;

const Clock::time_point loaded_at = Clock::now();
std::atomic<Clock::rep> time_waited = 0;
std::atomic<long> waiting_threads[256];

// A process that never rests loses 5 s, and then a quarter of its time.
Clock::duration LongestWait() {
  const auto left = 5s + (Clock::now() - loaded_at) / 4 - Clock::duration(time_waited);
  return std::min<Clock::duration>(1s, left / 4);
}

// Running, ready to run, or waiting for the disk.
bool IsBusy(int threads, const std::string& thread) {
  char text[64];
  const int file = openat(threads, (thread + "/stat").c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const std::string_view stat(text, std::max<ssize_t>(read(file, text, sizeof text), 0));
  close(file);
  const size_t name_end = stat.rfind(')');
  if (name_end == stat.npos) return false;
  return stat.substr(name_end, 3) == ") R" || stat.substr(name_end, 3) == ") D";
}

bool IsWaiting(long thread) {
  return std::count(std::begin(waiting_threads), std::end(waiting_threads), thread);
}

bool IsAnyThreadBusy() {
  DIR* threads = opendir("/proc/self/task");
  if (!threads) return false;
  bool is_busy = false;
  for (const dirent* entry; !is_busy && (entry = readdir(threads));) {
    const long thread = atol(entry->d_name);
    is_busy = thread && !IsWaiting(thread) && IsBusy(dirfd(threads), entry->d_name);
  }
  closedir(threads);
  return is_busy;
}

}  // namespace

void WaitForOtherThreads() {
  const IgnoreLocks ignore;
  const long thread = syscall(SYS_gettid);
  const auto slot = std::find_if(std::begin(waiting_threads), std::end(waiting_threads),
                                 [&](std::atomic<long>& each) {
                                   long none = 0;
                                   return each.compare_exchange_strong(none, thread);
                                 });
  if (slot == std::end(waiting_threads)) return;
  const auto start = Clock::now(), deadline = start + LongestWait();
  for (int quiet = 0; quiet < kQuietPasses && Clock::now() < deadline;) {
    quiet = IsAnyThreadBusy() ? 0 : quiet + 1;
    if (!quiet) usleep(500);
  }
  time_waited += (Clock::now() - start).count();
  *slot = 0;
}

}  // namespace tfndbg::races
