// Nothing that the handler calls may allocate or read a thread_local: the signal may have come from
// inside malloc.
#include "native/hook/crash/handler.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <cerrno>

#include "native/hook/crash/containment.h"
#include "native/hook/crash/crash_fields.h"
#include "native/hook/crash/dispositions.h"
#include "native/hook/crash/dying_watch.h"
#include "native/hook/crash/native_stack.h"
#include "native/hook/watch/active_watches.h"

namespace tfndbg {
namespace {

// A signal is recorded before the job's handler runs, since that may never return. But some jobs,
// such as those with a JVM, handle faults all the time. Once this many have been survived, a signal
// is recorded only when it proves fatal.
constexpr int kMostSurvivedSignals = 8;
// A handler of the job's that leaves by longjmp seems to run for ever.
constexpr int64_t kLongestHandlerNanoseconds = 5'000'000'000;

std::atomic<int> survived_signals = 0, running_handlers = 0;
[[maybe_unused]] const int handler_fork_handler =
    pthread_atfork(nullptr, nullptr, [] { running_handlers = 0; });

// The signal is blocked while its handlers run, so one that they raise again is pending.
bool TakePending(int number, siginfo_t& info) {
  const uint64_t set = uint64_t{1} << (number - 1);
  const timespec no_wait = {};
  return syscall(SYS_rt_sigtimedwait, &set, &info, &no_wait, sizeof set) == number;
}

// One delivery of a signal.
class Delivery {
 public:
  Delivery(siginfo_t* info, void* context) : info_(*info), context_(context) {}

  // Runs the job's handlers, as the kernel would have. Returns whether the process lives on.
  bool PassOn() {
    siginfo_t latest = info_;
    while (JobsDisposition(number()) == Disposition::kHandled) {
      if (survived_signals < kMostSurvivedSignals) Record();
      CallJobsHandler(number(), &latest, context_);
      if (!TakePending(number(), latest)) return !IsAbort();
    }
    // The kernel also ignores a default action for the first process of a container.
    const bool ignored = JobsDisposition(number()) == Disposition::kIgnored || getpid() == 1;
    return ignored && !IsFault(latest) && !IsAbort();
  }

  void Survive() {
    if (!recorded_) return;
    const CrashLock lock;
    ++survived_signals;
    if (!RepeatsLastFault()) RecordSurvival(number(), key_);
  }

  // The signal arrives again once the handler returns, so a core file shows the original fault.
  void Die() {
    CrashLock::Lock();
    Record();
    ForEachWatchLocked(
        [&](int, Watch& watch) { RunContained(number(), 1, [&] { watch.AnnounceCrash(); }); });
    signal(number(), SIG_DFL);
    if (syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number(), &info_) != 0) {
      raise(number());
    }
  }

 private:
  int number() const { return info_.si_signo; }

  void Record() {
    if (recorded_ || !AnyWatchInProcess()) return;
    recorded_ = true;
    const CrashLock lock;
    key_ = RecordCrash(info_, context_);
  }

  // abort() ends the process even if its signal is handled or ignored.
  bool IsAbort() const {
    if (info_.si_code != SI_TKILL || !AnyWatchInProcess()) return false;
    const CrashLock lock;
    return WasRaisedByAbort(number(), context_);
  }

  // If the job's handler mends nothing, as one written in Python cannot, the same instruction
  // faults for ever with the same registers. That is a crash.
  bool RepeatsLastFault() const {
    static greg_t last[REG_RIP + 1];
    if (!IsFault(info_) || !context_) return false;
    const greg_t* registers = static_cast<const ucontext_t*>(context_)->uc_mcontext.gregs;
    const bool same = std::memcmp(last, registers, sizeof last) == 0;
    std::memcpy(last, registers, sizeof last);
    return same;
  }

  siginfo_t info_;
  void* const context_;
  bool recorded_ = false;
  CallKey key_ = {};
};

void HandleSignal(siginfo_t* info, void* context) {
  if (info->si_signo == SIGBUS && IsFault(*info) && MappedFile::DetachAt(info->si_addr)) return;
  if (InterceptForContainedStep(*info)) return;
  ++running_handlers;
  Delivery delivery(info, context);
  if (!delivery.PassOn()) return delivery.Die();
  delivery.Survive();
  // WaitForCrashHandlers may have given up on this handler, and reset the count.
  if (--running_handlers < 0) running_handlers = 0;
}

void OnFatalSignal(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  // A library whose handler calls ours may pass on nothing but the number.
  siginfo_t bare = {};
  bare.si_signo = number;
  HandleSignal(info ? info : &bare, context);
  errno = saved_errno;
}

}  // namespace

void CatchCrashes() {
  PrepareUnwinder();
  PrepareCrashFields();
  survived_signals = 0;
  InstallHandler(OnFatalSignal);
}

void WaitForCrashHandlers() {
  const int64_t deadline = MonotonicNanoseconds() + kLongestHandlerNanoseconds;
  while (running_handlers > 0 || CrashLock::IsHeld()) {
    if (MonotonicNanoseconds() > deadline) running_handlers = 0;
    usleep(1000);
  }
}

}  // namespace tfndbg
