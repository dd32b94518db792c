// What a streaming watch shares with the process that sends for it. No Python runs in between, so a
// thread can be held whether or not it has the GIL. tfnative_dbg/live/control.py has the same
// layout.
#ifndef TFNDBG_NATIVE_HOOK_STEPPING_CONTROL_H_
#define TFNDBG_NATIVE_HOOK_STEPPING_CONTROL_H_

#include "native/recorder/format.h"

namespace tfndbg {

enum class Measure : uint64_t { kNone, kNan, kInf, kNonFinite, kMin, kMax, kMean, kDeviation };

// Where to stop next: after the first kernel that meets all of this.
struct StopCondition {
  uint64_t stops;  // zero to run on
  int64_t steps;   // that have to begin first
  Measure measure;
  uint64_t above;
  double bound;
  uint32_t nodes[256];  // up to a zero
  char patterns[4096];  // for names and ops, each ending in a zero byte; none for any kernel
};

constexpr int kStopTensors = 64;
// Each spooled tensor counts as at least this much, which bounds their number.
constexpr uint64_t kLeastSpooledBytes = 32 << 10;

struct Control {
  // The sender writes these. The condition in force is at serial % 2.
  uint64_t heartbeat_ns, released_bytes, serial;
  uint64_t wanted;  // a bit for each of the stop's tensors whose value is asked for
  StopCondition conditions[2];

  // The job writes these.
  uint64_t spooled_bytes, dropped_values;
  uint64_t stopped_serial;  // of the condition that a thread has stopped for, or zero
  uint64_t tensor_count;
  CallRecord call;
  TensorRecord tensors[kStopTensors];
};

template <typename Word>
Word Load(const Word& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_STEPPING_CONTROL_H_
