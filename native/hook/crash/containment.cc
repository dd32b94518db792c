#include "native/hook/crash/containment.h"

#include <pthread.h>
#include <setjmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>

#include "native/hook/crash/dispositions.h"

namespace tfndbg {
namespace {

std::atomic<pid_t> lock_owner = 0, contained_thread = 0;
// The lock guards these.
int lock_depth = 0;
uint32_t deferred_signals = 0;
sigjmp_buf step_exit;

[[maybe_unused]] const int containment_fork_handler = pthread_atfork(nullptr, nullptr, [] {
  lock_owner = contained_thread = 0;
  lock_depth = deferred_signals = 0;
});

pid_t ThisThread() { return syscall(SYS_gettid); }

}  // namespace

void CrashLock::Lock() {
  const pid_t thread = ThisThread();
  for (pid_t owner = 0; !lock_owner.compare_exchange_strong(owner, thread) && owner != thread;
       owner = 0) {
    usleep(1000);
  }
  ++lock_depth;
}

CrashLock::~CrashLock() {
  if (--lock_depth > 0) return;
  const uint32_t deferred = std::exchange(deferred_signals, 0);
  lock_owner = 0;
  for (const int number : kFatalSignals) {
    if (deferred >> number & 1) raise(number);
  }
}

bool CrashLock::IsHeld() { return lock_owner != 0; }

bool RunContained(int number, int seconds, absl::FunctionRef<void()> step) {
  // A sanitizer can report a fault inside a step, and then calls us again.
  if (contained_thread) return false;
  // System calls, since older versions of glibc allocate in timer_create().
  sigevent event = {};
  event.sigev_notify = SIGEV_THREAD_ID;
  event.sigev_signo = number;
  event.sigev_value.sival_ptr = &step_exit;
  event._sigev_un._tid = ThisThread();
  int timer = -1;
  syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer);

  sigset_t fatal, mask;
  sigemptyset(&fatal);
  for (const int each : kFatalSignals) sigaddset(&fatal, each);
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  volatile bool finished = false;
  if (sigsetjmp(step_exit, 1) == 0) {
    contained_thread = ThisThread();
    pthread_sigmask(SIG_UNBLOCK, &fatal, nullptr);
    const itimerspec limit = {{}, {seconds, 0}};
    syscall(SYS_timer_settime, timer, 0, &limit, nullptr);
    step();
    finished = true;
  }
  syscall(SYS_timer_delete, timer);
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
  contained_thread = 0;
  return finished;
}

bool InterceptForContainedStep(const siginfo_t& info) {
  const bool timed_out = info.si_code == SI_TIMER && info.si_value.sival_ptr == &step_exit;
  if (contained_thread != ThisThread()) return timed_out;
  const bool aborted = info.si_signo == SIGABRT && info.si_code == SI_TKILL;
  if (timed_out || aborted || IsFault(info)) siglongjmp(step_exit, 1);
  deferred_signals |= 1 << info.si_signo;
  return true;
}

}  // namespace tfndbg
