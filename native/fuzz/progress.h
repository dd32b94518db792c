// What `tfndbg fuzz` and a fuzzing process share. tfnative_dbg/fuzz/server.py has the same layout.
#ifndef TFNDBG_NATIVE_FUZZ_PROGRESS_H_
#define TFNDBG_NATIVE_FUZZ_PROGRESS_H_

#include <cstdint>

namespace tfndbg::fuzz {

struct Progress {
  // The driver writes these two.
  volatile uint64_t most_inputs = UINT64_MAX;
  volatile uint64_t caution = 0;
  // Of the mutator's inputs. Reading the corpus again after a crash does not count.
  volatile uint64_t inputs = 0, accepted = 0, oversized = 0;
  // Odd during a call.
  volatile uint64_t heartbeat = 0;
  volatile uint64_t allocation_failed = 0;
  // The current input, which so outlives any death.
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

// With a driver, this process then only forks a child for each request, and returns in those with
// the request's arguments. So going on after a crash does not take loading TensorFlow again.
void ServeDriver(int* argc, char*** argv);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_PROGRESS_H_
