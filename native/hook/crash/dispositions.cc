#include "native/hook/crash/dispositions.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "absl/algorithm/container.h"
#include "native/hook/intercept/patches.h"

namespace tfndbg {
namespace {

using Action = struct sigaction;

constexpr size_t kSignalStackBytes = 256 << 10;

void (*our_handler)(int, siginfo_t*, void*) = nullptr;
Action jobs_actions[NSIG];
thread_local void* signal_stack = nullptr;

// The process that `jobs_actions` is for. The child of a vfork shares the memory, and subprocess
// resets every handler there.
pid_t actions_owner = getpid();
[[maybe_unused]] const int actions_fork_handler =
    pthread_atfork(nullptr, nullptr, [] { actions_owner = getpid(); });

Action Installed(int number) {
  Action action = {};
  sigaction(number, nullptr, &action);
  return action;
}

Disposition DispositionOf(const Action& action) {
  if (action.sa_handler == SIG_DFL) return Disposition::kDefault;
  return action.sa_handler == SIG_IGN ? Disposition::kIgnored : Disposition::kHandled;
}

void SetJobsAction(int number, const Action& action) {
  jobs_actions[number] = action;
  Action ours = {};
  ours.sa_sigaction = our_handler;
  ours.sa_mask = action.sa_mask;
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  if (action.sa_flags & SA_RESTART || action.sa_handler == SIG_IGN) ours.sa_flags |= SA_RESTART;
  sigaction(number, &ours, nullptr);
}

// Never over another handler, which may call ours: the two would call each other for ever.
void ReinstallIfUnhandled(int number) {
  const Action installed = Installed(number);
  if (DispositionOf(installed) != Disposition::kHandled) SetJobsAction(number, installed);
}

int SigactionForPython(int number, const Action* action, Action* old) {
  if (!absl::c_linear_search(kFatalSignals, number) || getpid() != actions_owner) {
    return sigaction(number, action, old);
  }
  if (Installed(number).sa_sigaction != our_handler) {
    const int result = sigaction(number, action, old);
    ReinstallIfUnhandled(number);
    return result;
  }
  const Action previous = jobs_actions[number];
  if (action) SetJobsAction(number, *action);
  if (old) *old = previous;
  return 0;
}

}  // namespace

void InstallHandler(void (*handler)(int, siginfo_t*, void*)) {
  if (std::exchange(our_handler, handler)) {
    for (const int number : kFatalSignals) ReinstallIfUnhandled(number);
    return;
  }
  for (const int number : kFatalSignals) SetJobsAction(number, Installed(number));
  // The signal and faulthandler modules are always built into the interpreter.
  RedirectImport(dlsym(RTLD_DEFAULT, "PyOS_setsig"), "sigaction",
                 reinterpret_cast<void*>(SigactionForPython));
}

Disposition JobsDisposition(int number) { return DispositionOf(jobs_actions[number]); }

void CallJobsHandler(int number, siginfo_t* info, void* context) {
  const Action action = jobs_actions[number], before = Installed(number);
  // Another thread may just have changed it. The signal is then delivered again.
  if (DispositionOf(action) != Disposition::kHandled) return void(raise(number));
  if (action.sa_flags & SA_RESETHAND) jobs_actions[number] = {};
  if (action.sa_flags & SA_SIGINFO) {
    action.sa_sigaction(number, info, context);
  } else {
    action.sa_handler(number);
  }
  // Crash reporters put back the action that they found, and then let the signal happen again.
  const Action after = Installed(number);
  if (after.sa_handler != before.sa_handler && after.sa_sigaction != our_handler) {
    SetJobsAction(number, after);
  }
}

void GiveThreadASignalStack() {
  stack_t stack;
  if (sigaltstack(nullptr, &stack) != 0 || !(stack.ss_flags & SS_DISABLE)) return;
  void* memory =
      mmap(nullptr, kSignalStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return;
  stack = {signal_stack = memory, 0, kSignalStackBytes};
  sigaltstack(&stack, nullptr);
}

void TakeBackSignalStack() {
  const stack_t none = {nullptr, SS_DISABLE, 0};
  if (signal_stack && sigaltstack(&none, nullptr) == 0) munmap(signal_stack, kSignalStackBytes);
  signal_stack = nullptr;
}

}  // namespace tfndbg
