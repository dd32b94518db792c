// Memory shared between a streaming watch and its sender process. No Python runs in the job to read
// it, so a thread can be paused even while it holds the GIL. tfnative_dbg/stream/control.py mirrors
// this layout.
#ifndef TFNDBG_NATIVE_HOOK_STEPPING_CONTROL_H_
#define TFNDBG_NATIVE_HOOK_STEPPING_CONTROL_H_

#include "native/recorder/format.h"

namespace tfndbg {

enum class Measure : uint64_t { kNone, kNan, kInf, kNonFinite, kMin, kMax, kMean, kDeviation };

// The job stops after the first kernel that matches all of these fields.
struct StopCondition {
  uint64_t stops;  // zero means do not stop
  int64_t steps;   // how many steps must begin first
  Measure measure;
  uint64_t above;
  double bound;
  uint32_t nodes[256];  // node ids, ending at the first zero
  char patterns[4096];  // zero-terminated globs of nodes and ops; empty matches any kernel
  // Whatever the rest says, it also stops in a graph whose first node has at least this id, so that
  // the server can look for a name in it. Likewise at an eager node. Zero means never.
  uint32_t new_graphs_from, new_eager_from;
};

constexpr int kStopTensors = 64;
// Each spooled tensor counts as at least this many bytes, which bounds the number of files.
constexpr uint64_t kLeastSpooledBytes = 32 << 10;

struct Control {
  // The sender writes these. The current condition is conditions[serial % 2].
  uint64_t heartbeat_ns, released_bytes, serial;
  uint64_t wanted;  // bit i asks for the value of tensors[i]
  StopCondition conditions[2];

  // The job writes these.
  uint64_t spooled_bytes, dropped_values;
  uint64_t stopped_serial;  // serial of the condition that stopped a thread, or zero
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
