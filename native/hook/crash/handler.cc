#include "native/hook/crash/handler.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "native/hook/intercept/call.h"
#include "native/hook/intercept/call_sites.h"
#include "native/hook/intercept/patches.h"

namespace tfndbg {
namespace {

constexpr int kFatalSignals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
constexpr size_t kSignalStackBytes = 256 << 10;
// If recording the crash gets stuck on a lock that the crash has left held.
constexpr int kSecondsToRecord = 20;

struct sigaction earlier_actions[NSIG];
std::atomic<pid_t> crashing_thread = 0;
thread_local void* signal_stack = nullptr;

thread_local const tf::NodeDef* under_construction = nullptr;

using Factory = tf::kernel_factory::OpKernelFactory;
tf::OpKernel* (*stock_create)(Factory*, tf::OpKernelConstruction*);

tf::OpKernel* CreateKernel(Factory* factory, tf::OpKernelConstruction* context) {
  if (!AnyWatch()) return stock_create(factory, context);
  const Scoped<const tf::NodeDef*> node(under_construction, &context->def());
  return stock_create(factory, context);
}

class FixedFields {
 public:
  void Add(std::string_view key, std::string_view value) {
    if (size_ + key.size() + value.size() + 2 > sizeof bytes_) return;
    for (const std::string_view text : {key, value}) {
      size_ += text.copy(bytes_ + size_, text.size());
      bytes_[size_++] = '\0';
    }
  }
  std::string_view bytes() const { return {bytes_, size_}; }

 private:
  char bytes_[8192];
  size_t size_ = 0;
};

void DescribeThread(FixedFields& fields) {
  const Request& request = CurrentOrigin().request;
  if (request.operation) fields.Add("op", request.operation->name);
  if (const Line* line = request.site ? request.site->line : nullptr) {
    char number[16];
    fields.Add("python_file", line->file);
    fields.Add("python_line",
               {number, size_t(snprintf(number, sizeof number, "%d", line->number))});
    fields.Add("python_function", line->function);
    fields.Add("python_text", line->text);
  }
  if (under_construction) {
    fields.Add("constructing", under_construction->name());
    fields.Add("op", under_construction->op());
  }
  if (const std::type_info* thrown = abi::__cxa_current_exception_type()) {
    fields.Add("exception", thrown->name());
  }
}

// Starts after the last frame that is a signal's return: another handler may have raised it anew.
void CaptureStack(CrashRecord& record, const void* signal_return) {
  constexpr int kOwnFrames = 16;
  void* frames[kCrashFrames + kOwnFrames];
  const int count = backtrace(frames, std::size(frames));
  int start = 0;
  for (int i = 0; i < std::min(count, kOwnFrames); ++i) {
    if (frames[i] == signal_return) start = i + 1;
  }
  for (int i = 0; i < std::min(count - start, kCrashFrames); ++i) {
    record.stack[i] = reinterpret_cast<uintptr_t>(frames[start + i]);
  }
}

void PassOn(int number, siginfo_t* info, void* context) {
  const struct sigaction& earlier = earlier_actions[number];
  if (earlier.sa_handler == SIG_DFL || earlier.sa_handler == SIG_IGN) {
    sigaction(number, &earlier, nullptr);
    // A fault happens again on return, so that a core shows it as it was. A sent signal does not.
    if (info->si_code <= 0) raise(number);
  } else if (earlier.sa_flags & SA_SIGINFO) {
    earlier.sa_sigaction(number, info, context);
  } else {
    earlier.sa_handler(number);
  }
}

void OnFatalSignal(int number, siginfo_t* info, void* context) {
  const pid_t thread = syscall(SYS_gettid);
  pid_t first = 0;
  if (crashing_thread.compare_exchange_strong(first, thread)) {
    const unsigned earlier_alarm = alarm(kSecondsToRecord);
    CrashRecord record = {0, {}, sizeof(CrashRecord), number, info->si_code};
    record.key.thread = thread;
    record.address = info->si_code > 0 ? reinterpret_cast<uintptr_t>(info->si_addr) : 0;
    struct sigaction installed;
    sigaction(number, nullptr, &installed);
    CaptureStack(record, reinterpret_cast<void*>(installed.sa_restorer));
    static FixedFields fields;
    DescribeThread(fields);
    RecordCrash(record, fields.bytes());
    alarm(earlier_alarm);
    crashing_thread = -1;
  }
  // Other threads that fail alike wait, or they would end the process half-way through.
  while (first != thread && crashing_thread > 0) usleep(1000);
  PassOn(number, info, context);
}

// What faulthandler uses. Some builds of Python do not export the second.
const auto python_thread_state =
    reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState"));
const auto dump_python_stack =
    reinterpret_cast<void (*)(int, void*)>(dlsym(RTLD_DEFAULT, "_Py_DumpTraceback"));

}  // namespace

void CatchCrashes() {
  static bool caught = false;
  if (std::exchange(caught, true)) return;
  void* frame;
  backtrace(&frame, 1);  // the first call loads a library
  struct sigaction action = {};
  action.sa_sigaction = OnFatalSignal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : kFatalSignals) sigaction(number, &action, &earlier_actions[number]);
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

void SaveCrashFiles(const std::string& folder) {
  char buffer[PATH_MAX];
  if (void* state = python_thread_state && dump_python_stack ? python_thread_state() : nullptr) {
    snprintf(buffer, sizeof buffer, "%s/python-stack.txt", folder.c_str());
    const int file = open(buffer, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    dump_python_stack(file, state);
    close(file);
  }
  snprintf(buffer, sizeof buffer, "%s/maps.txt", folder.c_str());
  const int to = open(buffer, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  const int from = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  for (ssize_t size; (size = read(from, buffer, sizeof buffer)) > 0;) {
    if (write(to, buffer, size) != size) break;
  }
  close(from);
  close(to);
}

void PatchConstructors(Patches& patches) {
  patches.Add("kernel_factory::OpKernelRegistrar::PtrOpKernelFactory", "Create", &Factory::Create,
              CreateKernel, stock_create);
}

}  // namespace tfndbg
