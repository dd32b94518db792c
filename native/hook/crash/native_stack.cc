#include "native/hook/crash/native_stack.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>

#include "native/hook/crash/containment.h"
#include "native/hook/crash/generated_code.h"

namespace tfndbg {
namespace {

constexpr int kSecondsToUnwind = 5;
// Room for the frames of the signal handlers themselves.
constexpr int kHandlerFrames = 24;
// A pool thread that runs a task has more than this.
constexpr int kFewestCallers = 5;

const struct CodeRange {
  uint64_t start, size;
} abort_code = [] {
  void* start = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "abort");
  Dl_info info;
  ElfW(Sym)* symbol = nullptr;
  dladdr1(start, &info, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT);
  return CodeRange{reinterpret_cast<uint64_t>(start), symbol ? symbol->st_size : 0};
}();

// Returns whether the unwinder came to an end without a fault.
bool Unwind(int number, NativeStack& stack) {
  // If the unwinder fails part of the way, the frames that it has found are still good.
  static void* frames[kHandlerFrames + kCrashFrames];
  std::fill(std::begin(frames), std::end(frames), nullptr);
  const bool finished =
      RunContained(number, kSecondsToUnwind, [] { backtrace(frames, std::size(frames)); });

  // Start below the outermost signal frame: another handler may have raised the signal again.
  // The kernel is asked, since TSAN's sigaction leaves out the restorer.
  struct {
    void *handler, *flags, *restorer, *mask;
  } installed = {};
  syscall(SYS_rt_sigaction, number, nullptr, &installed, sizeof installed.mask);
  int start = 0;
  for (int i = 0; i < kHandlerFrames; ++i) {
    if (frames[i] == installed.restorer) start = i + 1;
  }
  for (int i = 0; i < kCrashFrames; ++i) {
    stack[i] = start ? reinterpret_cast<uintptr_t>(frames[start + i]) : 0;
  }
  return finished;
}

// A guess at the caller is believed only if it leads through known code to the stack's end.
void AddCallersOfGeneratedCode(int number, ucontext_t& context, NativeStack& stack) {
  TryCallers(number, context, [&] {
    static NativeStack callers;
    if (!Unwind(number, callers) || !callers[kFewestCallers - 1]) return false;
    bool is_known = false;
    RunContained(number, kSecondsToUnwind, [&] {
      is_known = std::all_of(std::begin(callers), std::end(callers),
                             [](uint64_t each) { return !each || HasUnwindTable(each - 1); });
    });
    if (is_known) std::copy_n(callers, kCrashFrames - 1, stack + 1);
    return is_known;
  });
}

}  // namespace

void PrepareUnwinder() {
  void* frame;
  backtrace(&frame, 1);
  HasUnwindTable(0);
}

void CaptureStack(int number, const void* context, NativeStack& stack) {
  Unwind(number, stack);
  if (!context || stack[1]) return;
  // The unwinder reads the registers from this very object, which is on the handler's stack.
  auto& interrupted = *static_cast<ucontext_t*>(const_cast<void*>(context));
  const uint64_t instruction = interrupted.uc_mcontext.gregs[REG_RIP];
  if (!stack[0]) stack[0] = instruction;
  bool is_generated = false;
  RunContained(number, kSecondsToUnwind, [&] { is_generated = !HasUnwindTable(instruction); });
  if (is_generated && stack[0] == instruction) {
    AddCallersOfGeneratedCode(number, interrupted, stack);
  }
}

bool WasRaisedByAbort(int number, const void* context) {
  if (number != SIGABRT) return false;
  static NativeStack stack;
  CaptureStack(number, context, stack);
  return std::any_of(std::begin(stack), std::end(stack),
                     [](uint64_t address) { return address - abort_code.start < abort_code.size; });
}

}  // namespace tfndbg
