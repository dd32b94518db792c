// Memory shared between `tfndbg fuzz` (the driver) and a fuzzing process.
// tfnative_dbg/fuzz/server.py mirrors this layout.
#ifndef TFNDBG_NATIVE_FUZZ_PROGRESS_H_
#define TFNDBG_NATIVE_FUZZ_PROGRESS_H_

#include <cstdint>

namespace tfndbg::fuzz {

enum class Stage : uint64_t { kKernel, kConstructor, kShapeFunction };

struct Progress {
  // The driver writes these two.
  volatile uint64_t most_inputs = UINT64_MAX;
  volatile uint64_t caution = 0;
  // Only mutated inputs are counted, not the corpus that is reread after a crash.
  volatile uint64_t inputs = 0, accepted = 0, oversized = 0;
  // Odd during a call.
  volatile uint64_t heartbeat = 0;
  volatile uint64_t allocation_failed = 0;
  volatile Stage stage = Stage::kKernel;
  // The current input, kept here so that the driver can read it after a crash.
  volatile uint64_t size = 0;
  uint8_t input[1 << 20];
  // For hazards.h.
  static constexpr int kTraits = 4096;
  struct {
    uint64_t deaths, returns;
  } traits[kTraits] = {};
};

Progress& progress();
bool HasDriver();

// With a driver, turns this process into a fork server. It returns only in each child, with that
// request's arguments. Restarting after a crash then does not have to load TensorFlow again.
void ServeDriver(int* argc, char*** argv);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_PROGRESS_H_
