#include "native/hook/watch/guarded_tensors.h"

#include <cstdio>
#include <stdexcept>

#include "native/abi/vtable.h"
#include "native/guard/checks.h"
#include "native/hook/watch/active_watches.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {
namespace {

std::atomic<bool> guarding = false;
std::atomic<uint64_t> unguarded_tensors = 0;

void* (*stock_allocate)(tf::Allocator*, size_t alignment, size_t bytes);
void (*stock_deallocate)(tf::Allocator*, void* start);
void (*stock_sized_deallocate)(tf::Allocator*, void* start, size_t alignment, size_t bytes);

// The crash handler then records the call and its inputs, and a debugger stops.
[[noreturn]] void AbortOn(guard::Violation violation) {
  OwnThreadState().violation = &violation;
  const char* maker = *violation.block.owner.node ? violation.block.owner.node : "no kernel";
  std::fprintf(stderr, "tfndbg: %s, in a tensor of %zu bytes that %s made\n", violation.error,
               violation.block.size, maker);
  std::abort();
}

// The name comes from a watch's node, since a pool's task can outlive its kernel.
guard::Owner CurrentOwner() {
  const Origin& origin = CurrentOrigin();
  guard::Owner owner = {};
  if (!origin.call_id) return owner;
  ForEachWatch(OwnThreadState(), [&](int slot, Watch& watch, Watch::Writer&) {
    const View& view = origin.views[slot];
    if (view.watch_serial == watch.serial())
      owner = guard::Owner::Of(origin.call_id, view.node->name);
  });
  return owner;
}

void* AllocateGuarded(tf::Allocator* allocator, size_t alignment, size_t bytes) {
  if (!guarding.load(std::memory_order_relaxed)) return stock_allocate(allocator, alignment, bytes);
  if (void* start = guard::TensorHeap().Allocate(alignment, bytes, CurrentOwner())) return start;
  void* start = stock_allocate(allocator, alignment, bytes);
  if (start && bytes) ++unguarded_tensors;
  return start;
}

// Returns false if the memory is the stock allocator's.
bool FreeGuarded(void* start) {
  guard::Block* block = guard::TensorHeap().Find(start);
  if (!block) return false;
  const auto violation = guard::CheckAndFree(*block, CurrentOrigin().call_id);
  if (violation && guarding) AbortOn(*violation);
  return true;
}

template <typename Member, typename Function>
void ReplaceInAllocator(Member member, Function* ours, Function*& stock) {
  void** slot = VtableOf(tf::cpu_allocator_base()) + VtableIndex(member);
  stock = reinterpret_cast<Function*>(*slot);
  if (!PatchVtable(slot, ours)) throw std::runtime_error("its allocator cannot be replaced");
}

template <typename Allocator>
using SizedDeallocate =
    decltype(static_cast<void (Allocator::*)(void*, size_t, size_t)>(&Allocator::DeallocateRaw));

// Older wheels lack this overload.
template <typename Allocator>
void ReplaceSizedDeallocate(Allocator*, SizedDeallocate<Allocator> = nullptr) {
  const auto deallocate = +[](tf::Allocator* self, void* start, size_t alignment, size_t bytes) {
    if (!FreeGuarded(start)) stock_sized_deallocate(self, start, alignment, bytes);
  };
  ReplaceInAllocator(SizedDeallocate<Allocator>{&Allocator::DeallocateRaw}, deallocate,
                     stock_sized_deallocate);
}
[[maybe_unused]] void ReplaceSizedDeallocate(...) {}

// Devices, tf.data and Python all get host memory from this one object. It is never restored,
// since guarded tensors outlive the watch.
void ReplaceAllocator() {
  using tf::Allocator;
  guard::TensorHeap();
  const auto deallocate = +[](Allocator* self, void* start) {
    if (!FreeGuarded(start)) stock_deallocate(self, start);
  };
  ReplaceInAllocator<void (Allocator::*)(void*)>(&Allocator::DeallocateRaw, deallocate,
                                                 stock_deallocate);
  ReplaceSizedDeallocate(tf::cpu_allocator_base());
  ReplaceInAllocator<void* (Allocator::*)(size_t, size_t)>(&Allocator::AllocateRaw, AllocateGuarded,
                                                           stock_allocate);
}

bool IsGuarded(tf::Allocator* allocator) {
  return guard::BlockOf(tf::Tensor(allocator, tf::DT_FLOAT, {1}));
}

}  // namespace

void SetGuarding(bool on) {
  if (on == guarding) return;
  static std::once_flag replaced;
  std::call_once(replaced, ReplaceAllocator);
  unguarded_tensors = 0;
  guarding = on;
  if (on && !IsGuarded(tf::cpu_allocator_base()) && !unguarded_tensors) {
    guarding = false;
    throw std::runtime_error("its tensors do not come from the allocator that the guard replaces");
  }
}

uint64_t UnguardedTensors() { return unguarded_tensors; }

void CheckBeforeKernel(const Call& call) {
  // With NUMA affinity or TF_CPU_ALLOCATOR_USE_BFC, a device has an allocator of its own.
  static std::atomic<tf::Allocator*> last_guarded = tf::cpu_allocator_base();
  if (tf::Allocator* allocator = call.device->GetAllocator({}); allocator != last_guarded) {
    if (IsGuarded(allocator)) {
      last_guarded = allocator;
    } else {
      unguarded_tensors += call.kernel->num_outputs();
    }
  }
  if (const auto violation = guard::CheckInputs(*call.context)) AbortOn(*violation);
}

void CheckAfterKernel(const Call& call, const Node& node) {
  const int first_unwritten = node.allowed ? 0 : node.traits.first_unwritten_output;
  auto violation = guard::CheckCall(*call.context, call.origin.call_id, first_unwritten);
  tf::Tensor value;
  // A custom op may write to any variable that it is given.
  const bool may_write = node.traits.writes_variables ||
                         !(node.traits.reads_variables || node.traits.kind == Kind::kPasses);
  for (int slot = 0; may_write && !violation && slot < call.kernel->num_inputs(); ++slot) {
    if (!InputResource(call, slot)) continue;
    const KernelTensor variable(call, node, Role::kVariable, slot);
    const guard::Block* block = variable.exists() ? guard::BlockOf(variable.tensor()) : nullptr;
    if (!block || !(violation = guard::CheckPadding(*block))) continue;
    value = variable.tensor();
    violation->role = "variable", violation->slot = slot, violation->tensor = &value;
  }
  if (!violation) return;
  // An asynchronous kernel ends on a thread that does not know the call.
  Call failed = call;
  failed.origin.call = &failed;
  const RunningCall running(failed);
  AbortOn(*violation);
}

const char* GuardReport(const siginfo_t& info, const void* signal_context) {
  const ThreadState* state = ExistingThreadState();
  auto violation =
      state && state->violation ? *state->violation : guard::CheckFault(info, signal_context);
  if (!violation) return nullptr;
  if (const Call* call = state ? RunningCallOf(*state->origin) : nullptr) {
    violation->FindTensor(*call->context);
  }
  return violation->Json(state ? state->origin->call_id : 0);
}

}  // namespace tfndbg
