#include "native/swap/calls.h"

#include <atomic>

#include "native/abi/kernel_code.h"
#include "native/swap/checked_calls.h"

// A debugger stops here to learn where to put the breakpoint for an op.
extern "C" void tfndbg_found_compute(const char* op, void* compute) {}

namespace tfndbg {
namespace {

namespace tf = ::tensorflow;
using Done = tf::AsyncOpKernel::DoneCallback;

// An append-only list, so kernels read it without a lock. One kernel class can serve several ops.
struct Counter {
  void** vtable;
  std::string op;
  void* compute;
  Counter* next;
  std::atomic<uint64_t> calls = 0;
};
std::atomic<Counter*> counters = nullptr;

void* Count(const tf::OpKernel* kernel) {
  void* compute = nullptr;
  for (Counter* counter = counters; counter; counter = counter->next) {
    if (counter->vtable != VtableOf(kernel)) continue;
    compute = counter->compute;
    if (counter->op == kernel->type_string()) ++counter->calls;
  }
  return compute;
}

void CountedCompute(tf::OpKernel* kernel, tf::OpKernelContext* context) {
  const auto compute = reinterpret_cast<ComputeFunction>(Count(kernel));
  if (tfndbg_tsan_compute) return tfndbg_tsan_compute(compute, kernel, context);
  compute(kernel, context);
}

void CountedComputeAsync(tf::AsyncOpKernel* kernel, tf::OpKernelContext* context, Done done) {
  const auto compute = reinterpret_cast<ComputeAsyncFunction>(Count(kernel));
  if (!tfndbg_tsan_compute_async) return compute(kernel, context, std::move(done));
  tfndbg_tsan_compute_async(compute, kernel, context, std::move(done));
}

bool RunsOurCode(tf::OpKernel& kernel) {
  const char* ours = LibraryOfCode(reinterpret_cast<void*>(&RunsOurCode));
  if (LibraryOfCode(*ComputeSlot(kernel)) == ours) return true;
  // The wheel's Compute may call a virtual function that a subclass adds, such as MakeDataset.
  for (void** slot = VtableOf(&kernel) + VtableIndex(&tf::AsyncOpKernel::ComputeAsync);
       const char* library = LibraryOfCode(*slot); ++slot) {
    if (library == ours) return true;
  }
  return false;
}

}  // namespace

bool CountCallsOf(tf::OpKernel& kernel) {
  void** slot = ComputeSlot(kernel);
  void* compute = *slot;
  for (Counter* counter = counters; counter; counter = counter->next) {
    if (counter->vtable != VtableOf(&kernel)) continue;
    if (counter->op == kernel.type_string()) return true;
    compute = counter->compute;
  }
  if (!RunsOurCode(kernel)) return false;
  tfndbg_found_compute(kernel.type_string().c_str(), compute);
  counters = new Counter{VtableOf(&kernel), kernel.type_string(), compute, counters};
  return kernel.AsAsync() ? PatchVtable(slot, CountedComputeAsync)
                          : PatchVtable(slot, CountedCompute);
}

uint64_t CallsOf(const char* op) {
  uint64_t calls = 0;
  for (Counter* counter = counters; counter; counter = counter->next) {
    if (counter->op == op) calls += counter->calls;
  }
  return calls;
}

}  // namespace tfndbg
