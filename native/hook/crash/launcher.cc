// What the job does for `tfndbg run`, which watches it from outside.
#include <signal.h>
#include <sys/prctl.h>

#include <cerrno>

#include "native/hook/hook.h"

namespace tfndbg {
namespace {

pid_t launcher = 0;

// The launcher reads this process's stacks, and then sends SIGQUIT again, which is fatal by then.
// It is asked by a real-time signal, since that cannot merge with a SIGQUIT to the whole group.
void AskForLastLook(int) {
  const int saved_errno = errno;
  if (sigqueue(launcher, SIGRTMAX, {SIGQUIT}) != 0) raise(SIGQUIT);
  errno = saved_errno;
}

}  // namespace

void ServeLauncher(int pid) {
  launcher = pid;
  // Under Yama, only an ancestor may read a process, and an orphan has lost them.
  prctl(PR_SET_PTRACER, pid);
  struct sigaction action = {};
  if (sigaction(SIGQUIT, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = AskForLastLook;
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  sigaction(SIGQUIT, &action, nullptr);
}

}  // namespace tfndbg
