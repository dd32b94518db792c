#include "native/hook/crash/generated_code.h"

#include "native/hook/crash/containment.h"

// From libgcc. `bases` receives three pointers.
extern "C" const void* _Unwind_Find_FDE(const void* address, void* bases);

namespace tfndbg {
namespace {

constexpr int kSecondsToSearch = 1;
constexpr int kMostWords = 8192;
constexpr int kMostCallers = 8;
// A function saves at most six registers, just below its return address.
constexpr int kSavedRegisters = 6;
constexpr uint64_t kLargestFrame = 1 << 20;

// Generated code can only be called through a pointer: opcode FF /2, in 2 to 7 bytes.
bool FollowsIndirectCall(uint64_t address) {
  const auto* code = reinterpret_cast<const uint8_t*>(address);
  for (const int length : {2, 3, 4, 6, 7}) {
    if (code[-length] == 0xff && (code[1 - length] >> 3 & 7) == 2) return true;
  }
  return false;
}

// Returns null if the stack ends first.
const uint64_t* NextReturnAddress(int number, const uint64_t* slot, const uint64_t* end) {
  const uint64_t* volatile found = nullptr;
  RunContained(number, kSecondsToSearch, [&] {
    for (; slot < end && !found; ++slot) {
      if (HasUnwindTable(*slot - 1) && FollowsIndirectCall(*slot)) found = slot;
    }
  });
  return found;
}

}  // namespace

bool HasUnwindTable(uint64_t address) {
  void* bases[3];
  return _Unwind_Find_FDE(reinterpret_cast<const void*>(address), bases) != nullptr;
}

void TryCallers(int number, ucontext_t& context, absl::FunctionRef<bool()> unwinds) {
  greg_t* const registers = context.uc_mcontext.gregs;
  const greg_t rip = registers[REG_RIP], rsp = registers[REG_RSP], rbp = registers[REG_RBP];
  const auto* const top = reinterpret_cast<const uint64_t*>(rsp & ~greg_t{7});
  const uint64_t* slot = top;
  bool done = false;
  for (int tried = 0; !done && tried < kMostCallers; ++tried, ++slot) {
    if (!(slot = NextReturnAddress(number, slot, top + kMostWords))) break;
    // The caller's frame pointer was saved by the generated code, or is still in its register.
    for (int below = 1; !done && below <= kSavedRegisters + 1; ++below) {
      const uint64_t frame = below <= kSavedRegisters && slot - below >= top ? slot[-below] : rbp;
      if (frame - reinterpret_cast<uint64_t>(slot) > kLargestFrame) continue;
      registers[REG_RIP] = *slot;
      registers[REG_RSP] = reinterpret_cast<greg_t>(slot + 1);
      registers[REG_RBP] = frame;
      done = unwinds();
    }
  }
  registers[REG_RIP] = rip;
  registers[REG_RSP] = rsp;
  registers[REG_RBP] = rbp;
}

}  // namespace tfndbg
