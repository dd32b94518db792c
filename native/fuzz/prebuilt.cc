#include "native/fuzz/prebuilt.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

#include "native/fuzz/progress.h"
#include "native/guard/checks.h"

namespace tfndbg::fuzz {
namespace {

// The driver sets both. The first is empty for a stock op.
constexpr char kLibrary[] = "_TFNDBG_FUZZ_LIBRARY";
constexpr char kFirstUnwrittenOutput[] = "_TFNDBG_FUZZ_FIRST_UNWRITTEN";

const tensorflow::OpKernelContext* running_context;
struct sigaction asan_handler;

uint64_t RunningCall() { return running_context ? progress().heartbeat : 0; }

void PrintViolation(guard::Violation violation) {
  if (running_context) violation.FindTensor(*running_context);
  dprintf(STDERR_FILENO, "\ntfndbg guard: %s\n", violation.Json(RunningCall()));
}

void AbortOn(const std::optional<guard::Violation>& violation) {
  if (!violation) return;
  PrintViolation(*violation);
  abort();
}

// ASAN then prints the stack.
void OnFault(int number, siginfo_t* info, void* context) {
  if (const auto violation = guard::CheckFault(*info, context)) PrintViolation(*violation);
  asan_handler.sa_sigaction(number, info, context);
}

}  // namespace

bool IsPrebuilt() {
  static const bool prebuilt = getenv(kLibrary);
  return prebuilt;
}

void StartPrebuilt() {
  if (const char* library = getenv(kLibrary); *library && !dlopen(library, RTLD_NOW)) {
    fprintf(stderr, "%s\n", dlerror());
    _exit(2);
  }
  guard::TensorHeap();
  sigaction(SIGSEGV, nullptr, &asan_handler);
  struct sigaction ours = asan_handler;
  ours.sa_sigaction = OnFault;
  sigaction(SIGSEGV, &ours, nullptr);
}

tensorflow::OpKernel* CreateRegisteredKernel(tensorflow::OpKernelConstruction* construction) {
  tensorflow::OpKernel* kernel = nullptr;
  construction->SetStatus(tensorflow::CreateOpKernel(
      construction->device_type(), construction->device(), construction->allocator_, nullptr,
      construction->resource_manager(), construction->props_, construction->graph_def_version(),
      &kernel));
  return kernel;
}

void* AllocateGuarded(size_t alignment, size_t bytes) {
  return guard::TensorHeap().Allocate(alignment, bytes, {RunningCall()});
}

bool FreeGuarded(void* start) {
  guard::Block* block = guard::TensorHeap().Find(start);
  if (block) AbortOn(guard::CheckAndFree(*block, RunningCall()));
  return block;
}

GuardedCall::GuardedCall(const tensorflow::OpKernelContext& context) { running_context = &context; }

GuardedCall::~GuardedCall() { running_context = nullptr; }

void GuardedCall::Check() const {
  if (!IsPrebuilt()) return;
  static const int first_unwritten = atoi(getenv(kFirstUnwrittenOutput));
  AbortOn(guard::CheckCall(*running_context, RunningCall(), first_unwritten));
}

}  // namespace tfndbg::fuzz
