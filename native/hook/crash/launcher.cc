// What the job does for `tfndbg run`, which watches it from outside.
#include <signal.h>
#include <sys/prctl.h>

#include "native/hook/hook.h"

namespace tfndbg {
namespace {

pid_t launcher = 0;

}  // namespace

void ServeLauncher(int pid) {
  launcher = pid;
  // Under Yama, only an ancestor may read a process, and an orphan has lost them.
  prctl(PR_SET_PTRACER, pid);
  struct sigaction action = {};
  if (sigaction(SIGQUIT, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  // The launcher ends the job once it has looked at it.
  action.sa_handler = [](int) {
    if (kill(launcher, SIGQUIT) == 0) return;
    signal(SIGQUIT, SIG_DFL);
    raise(SIGQUIT);
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGQUIT, &action, nullptr);
}

}  // namespace tfndbg
