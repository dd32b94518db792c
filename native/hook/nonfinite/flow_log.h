// Writes flows to the journal, where a later flood of records cannot push them out.
#ifndef TFNDBG_NATIVE_HOOK_NONFINITE_FLOW_LOG_H_
#define TFNDBG_NATIVE_HOOK_NONFINITE_FLOW_LOG_H_

#include <functional>
#include <map>
#include <set>
#include <tuple>

#include "native/hook/intercept/origin.h"
#include "native/hook/nonfinite/flow.h"
#include "native/hook/watch/deferred.h"

namespace tfndbg {

void Pin(Journal& journal, const PinnedTensor& tensor, Priority priority);
// Flows that start at the same node, source and slot share it. See Flow.start in Python.
std::string StartOf(const Flow& flow);

// Not thread-safe.
class FlowLog {
 public:
  using Listener = std::function<void(const Flow&)>;

  // The listener hears of each flow that leaves a call after it came unseen from a device.
  FlowLog(Journal& journal, DeferredGraphs& graphs, Listener on_unseen_left)
      : journal_(journal), graphs_(graphs), on_unseen_left_(std::move(on_unseen_left)) {}

  // `fate` is kLeft, kUnused or zero. The first flow of each kind is stored, and later ones only
  // raise its count. Returns the record, or null if there is none.
  FlowRecord* Store(const Request& request, const Flow& flow, uint32_t fate = 0);
  // The call found the flow's value in the variable, or left it there. The first such is stored.
  void StoreVariable(const Flow& flow, const CallKey& key, const std::string& name);

 private:
  FlowRecord* Append(const Flow& flow, uint32_t flags, Priority priority);

  Journal& journal_;
  DeferredGraphs& graphs_;
  const Listener on_unseen_left_;
  // By first node, source, slot, node of the first NaN, flags, unseen device, and whether it left
  // to Python.
  std::map<std::tuple<uint32_t, Source, int, uint32_t, uint32_t, std::string, bool>, FlowRecord*>
      stored_;
  std::set<std::tuple<uint32_t, Source, int, std::string>> variables_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_NONFINITE_FLOW_LOG_H_
