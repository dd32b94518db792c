#include "native/hook/crash/native_stack.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <ucontext.h>

#include <algorithm>

#include "native/hook/crash/guard.h"

namespace tfndbg {
namespace {

constexpr int kSecondsToUnwind = 5;
// Room for the frames of the signal handlers themselves.
constexpr int kHandlerFrames = 24;

const struct CodeRange {
  uint64_t start, size;
} abort_code = [] {
  void* start = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "abort");
  Dl_info info;
  ElfW(Sym)* symbol = nullptr;
  dladdr1(start, &info, reinterpret_cast<void**>(&symbol), RTLD_DL_SYMENT);
  return CodeRange{reinterpret_cast<uint64_t>(start), symbol ? symbol->st_size : 0};
}();

}  // namespace

void PrepareUnwinder() {
  void* frame;
  backtrace(&frame, 1);
}

void CaptureStack(int number, const void* context, NativeStack& stack) {
  // If the unwinder fails part of the way, the frames that it has found are still good.
  static void* frames[kHandlerFrames + kCrashFrames];
  std::fill(std::begin(frames), std::end(frames), nullptr);
  RunGuarded(number, kSecondsToUnwind, [] { backtrace(frames, std::size(frames)); });

  // Start below the outermost signal frame: another handler may have raised the signal again.
  struct sigaction installed;
  sigaction(number, nullptr, &installed);
  int start = 0;
  for (int i = 0; i < kHandlerFrames; ++i) {
    if (frames[i] == reinterpret_cast<void*>(installed.sa_restorer)) start = i + 1;
  }
  for (int i = 0; i < kCrashFrames; ++i) {
    stack[i] = start ? reinterpret_cast<uintptr_t>(frames[start + i]) : 0;
  }
  if (!stack[0] && context) {
    stack[0] = static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_RIP];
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
