#include "native/hook/watch/deferred.h"

#include <algorithm>

namespace tfndbg {

void DeferredGraphs::Add(const std::shared_ptr<DeferredGraph>& graph) {
  std::lock_guard lock(mutex_);
  if (graphs_.size() >= sweep_at_) {
    graphs_.remove_if([](const auto& each) { return each.use_count() == 1; });
    sweep_at_ = std::max(sweep_at_, 2 * graphs_.size());
  }
  graphs_.push_back(graph);
}

void DeferredGraphs::Store(const std::string& running, Journal& journal) {
  const std::unique_lock lock(mutex_, std::chrono::milliseconds(100));
  if (!lock) return;
  // As is_made_from, in tfnative_dbg/recording/grappler.py.
  const auto is_running = [&](const std::string& name) {
    const size_t start = running.find(name);
    return start != std::string::npos && !std::isdigit(running[start + name.size()]);
  };
  for (const auto& graph : graphs_) {
    if (graph->stored || std::none_of(graph->names.begin(), graph->names.end(), is_running))
      continue;
    graph->stored = true;
    for (const Fields& fields : graph->details) {
      journal.AppendFields(RecordType::kDetail, 0, fields, Priority::kFailureContext);
    }
  }
}

void DeferredRecords::Store(Journal& journal, DeferredGraphs& graphs, Priority priority) {
  if (!listed.exchange(true)) {
    // Its calls are counted in the header.
    const NodeRecord without_totals = {0, sizeof(NodeRecord), record.id};
    listed = journal.Append(RecordType::kNode, without_totals, fields, priority);
  }
  if (priority == Priority::kFailure && !graph.empty()) graphs.Store(graph, journal);
}

}  // namespace tfndbg
