// When the journal is nearly full, new nodes and graphs are kept in memory. Those at which a
// failure happens are then stored in the room that was kept for it.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_DEFERRED_H_
#define TFNDBG_NATIVE_HOOK_WATCH_DEFERRED_H_

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "native/recorder/journal.h"

namespace tfndbg {

// The descriptions of a function's graph, and of those that it calls, that found no room.
struct DeferredGraph {
  std::vector<std::string> names;
  std::vector<Fields> details;
  bool stored = false;
};

// Python owns each entry, for as long as its graph lives.
class DeferredGraphs {
 public:
  void Add(const std::shared_ptr<DeferredGraph>& graph);
  // Stores what describes the graph of this name. Allocates nothing, and waits for no lock for
  // long.
  void Store(const std::string& running, Journal& journal);

 private:
  std::timed_mutex mutex_;
  // Each entry is held by us too, so that a dying thread never frees one.
  std::list<std::shared_ptr<DeferredGraph>> graphs_;
  size_t sweep_at_ = 64;
};

// What a finding at one node needs.
struct DeferredRecords {
  // Allocates nothing.
  void Store(Journal& journal, DeferredGraphs& graphs, Priority priority);

  std::string graph;
  // The node's record and its fields, if they found no room.
  NodeRecord record = {};
  Fields fields;
  std::atomic<bool> listed = true;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_DEFERRED_H_
