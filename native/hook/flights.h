// The kernels and steps that have begun and not ended, kept where they outlive the process.
#ifndef TFNDBG_NATIVE_HOOK_FLIGHTS_H_
#define TFNDBG_NATIVE_HOOK_FLIGHTS_H_

#include <vector>

#include "native/hook/nodes.h"

namespace tfndbg {

// One thread's slots. Only that thread takes one, and any thread may free it.
class Flights {
 public:
  explicit Flights(Table& table) : table_(table) {}

  // Both return null if the table is full.
  FlightRecord* BeginKernel(const Call& call, const Node& node, const CallKey& key);
  FlightRecord* BeginStep(const CallKey& key);
  static void End(FlightRecord* flight, int64_t end_ns);

 private:
  FlightRecord* Take(FlightKind kind);

  Table& table_;
  struct Slots {
    std::vector<FlightRecord*> records;
    size_t next = 0;
  } slots_[3];
};

// Notes whether the value that a NextIteration hands on has stopped changing, once its loop is old.
void WatchLoop(const Call& call, Node& node, const CallKey& key, Table& table);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_FLIGHTS_H_
