// The kernels and steps that have begun and not ended, kept where they outlive the process.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_IN_FLIGHT_H_
#define TFNDBG_NATIVE_HOOK_WATCH_IN_FLIGHT_H_

#include <vector>

#include "native/hook/watch/nodes.h"

namespace tfndbg {

// One thread's slots. Only that thread takes one, and any thread may free it.
class InFlightSlots {
 public:
  explicit InFlightSlots(Journal& journal) : journal_(journal) {}

  // Both return null if the journal is full.
  InFlightRecord* BeginKernel(const Call& call, const Node& node, const CallKey& key);
  InFlightRecord* BeginStep(const CallKey& key);
  static void End(InFlightRecord* in_flight, int64_t end_ns);

 private:
  InFlightRecord* Take(InFlightKind kind);

  Journal& journal_;
  struct Slots {
    std::vector<InFlightRecord*> records;
    size_t next = 0;
  } slots_[3];
};

// Notes whether the value that a NextIteration hands on has stopped changing, once its loop is old.
void WatchLoop(const Call& call, Node& node, const CallKey& key, Journal& journal);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_IN_FLIGHT_H_
