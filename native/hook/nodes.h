// Resolves a kernel, once, to a record in the table of nodes.
#ifndef TFNDBG_NATIVE_HOOK_NODES_H_
#define TFNDBG_NATIVE_HOOK_NODES_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "absl/container/flat_hash_map.h"
#include "native/hook/call.h"
#include "native/hook/hook.h"
#include "native/hook/traits.h"
#include "native/recorder/table.h"

namespace tfndbg {

// See WatchLoop.
struct LoopSamples {
  std::mutex mutex;
  std::atomic<int64_t> since_ns = 0;
  std::vector<uint64_t> digests;
  LoopRecord* record = nullptr;
};

// A kernel, or for an eager op, a kernel as one line of Python uses it.
struct Node {
  NodeRecord* record = nullptr;
  std::string name;
  bool selected = false;  // by the filters on ops and names
  bool keeps_inputs = false;
  bool sends_values = false;
  uint32_t last_verdict = 0;  // see Selections
  bool on_cpu = false;
  bool eager = false;
  // The single-threaded executor hands a function's arguments on without running _Arg.
  bool arguments_unseen = false;
  // An eager op of a gradient, or a result that a function has only because it runs under a tape.
  bool only_for_gradient = false;
  // Bounded, and every float that it is given has been looked at: so it needs no look itself.
  bool stays_finite = false;
  Traits traits = {};
  std::shared_ptr<LoopSamples> loop;  // for a NextIteration
  std::string sends_to;               // for a _Send, the other device
};

// The op that oneDNN or Grappler started from: MatMul for _MklNativeFusedMatMul.
std::string_view AskedOp(const tf::OpKernel& kernel);
// Whether a shell pattern takes the kernel's name or its op.
bool Matches(const tf::OpKernel& kernel, const char* pattern);
// Whether it is one of the later ops of a fused kernel.
bool MatchesMerged(const tf::OpKernel& kernel, const char* pattern);

// Not thread-safe. A dead kernel's address is soon reused, so an entry also holds on, weakly, to
// the kernel's properties: those cannot come back to life.
class KernelMap {
 public:
  Node* Find(const Call& call) const;
  void Insert(const Call& call, Node* node);

 private:
  struct Entry {
    std::weak_ptr<const tf::NodeProperties> properties;
    const tf::NodeDef* definition;
    const void* vtable;
    const tf::Device* device;
    Node* node;
  };
  absl::flat_hash_map<std::pair<const tf::OpKernel*, const Site*>, Entry> entries_;
  size_t sweep_at_ = 1024;
};

class NodeTable {
 public:
  NodeTable(Table& table, const WatchOptions& options) : table_(table), options_(options) {}

  // Takes no lock once the calling thread's `cache` knows the kernel.
  Node* Resolve(const Call& call, KernelMap& cache);

 private:
  Node* Intern(const Call& call);
  bool InputsAreVouchedFor(const tf::OpKernel& kernel, const std::string& graph) const;

  Table& table_;
  const WatchOptions& options_;
  std::mutex mutex_;
  KernelMap known_;
  // Kernels that are made again and again share one record, which keeps the table flat.
  std::unordered_map<std::string, Node> by_description_;
  // What a kernel resolves to once the table is full: by its op and its flags.
  std::unordered_map<std::string, Node> unlisted_;
  // For each graph that has run, the nodes of whose bad outputs Trails is sure to know.
  std::unordered_map<std::string, std::unordered_set<std::string>> vouched_;
  NodeRecord unlisted_record_ = {};
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_NODES_H_
