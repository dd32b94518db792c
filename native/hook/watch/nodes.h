// Resolves a kernel, once, to a record in the journal.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_NODES_H_
#define TFNDBG_NATIVE_HOOK_WATCH_NODES_H_

#include <array>
#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "native/hook/hook.h"
#include "native/hook/intercept/call.h"
#include "native/hook/watch/deferred.h"
#include "native/hook/watch/memory.h"
#include "native/hook/watch/traits.h"
#include "native/recorder/journal.h"

namespace tfndbg {

// See WatchLoop.
struct LoopSamples {
  std::mutex mutex;
  std::atomic<int64_t> since_ns = 0;
  std::vector<uint64_t> digests;
  LoopRecord* record = nullptr;
};

// A kernel, or for an eager op, a kernel as one line of Python uses it. The fields that every call
// reads fill its first cache line.
struct alignas(64) Node {
  // Whether a shell pattern matches the kernel's name or its op.
  bool Matches(const tf::OpKernel& kernel, const char* pattern) const;
  bool InputsAreScanned() const { return __atomic_load_n(&inputs_scanned, __ATOMIC_RELAXED); }

  NodeRecord* record = nullptr;
  Traits traits = {};
  uint32_t id = 0;
  TensorMemory memory;
  // False if the journal had no room. `record` is then in `deferred`.
  bool listed = true;
  bool selected = false;  // by the filters on ops and names
  bool keeps_inputs = false;
  bool sends_values = false;
  bool on_cpu = false;
  bool eager = false;
  // The single-threaded executor hands a function's arguments on without running _Arg.
  bool arguments_unseen = false;
  // Each float input was scanned, or is known to be finite. A bad one would make the call suspect.
  bool inputs_scanned = false;
  // Its results count as scanned as long as its variables are known to be finite.
  bool trusts_variables = false;
  bool raises_flags = false;    // whenever it makes a bad value of finite ones
  bool ends_iteration = false;  // it is a NextIteration, and has `loop`
  bool is_transfer = false;     // it is a _Send or a _Recv

  uint64_t variables_seen = 0;  // see Shortcuts::VariablesNeedScan
  // For a node of a graph on the CPU: a hash of its name, and if it passes its inputs on, those of
  // their producers. See RecentHealth.
  uint64_t name_hash = 0;
  absl::InlinedVector<uint64_t, 2> producers;
  std::shared_ptr<LoopSamples> loop;
  uint32_t first_of_graph = 0;  // that node's id, or for an eager op its own
  uint32_t last_verdict = 0;    // see Selections
  bool allowed = false;         // to leave its outputs unwritten
  // Whether the watch has seen a NaN or an infinity born here.
  bool had_birth = false;
  // False once the process is dying.
  bool copies_to_host = true;
  // An eager op of a gradient, or a result that a function has only because it runs under a tape.
  bool only_for_gradient = false;
  std::shared_ptr<DeferredRecords> deferred;
  std::string name;
  std::string asked_op;  // see OpTable::AskedOp
  std::string sends_to;  // for a _Send, the other device
  // For a _Send or a _Recv whose two ends are not both the CPU: the name that they share.
  std::string transfer;
  // For such a _Recv: the sender, or "" if that is the CPU.
  std::optional<std::string> received_from;
};

// Names a kernel's code, for the list of those that raise the processor's flags.
std::string FlagsKey(tf::OpKernel& kernel);

// Whether a shell pattern matches one of the later ops of a fused kernel.
bool MatchesMerged(const tf::OpKernel& kernel, const char* pattern);

// A cache from kernel to node. Not thread-safe. A deleted kernel's address is soon reused, so an
// entry also holds a weak pointer to the kernel's properties, which expires with the kernel.
class KernelMap {
 public:
  Node* Find(const Call& call);
  void Insert(const Call& call, Node* node);

 private:
  struct Entry {
    std::weak_ptr<const tf::NodeProperties> properties;
    const void* vtable;
    const tf::Device* device;
    Node* node;
    // What the call after this one needed last time. It is only prefetched, so it may dangle.
    std::array<const void*, 3> next;
  };
  absl::flat_hash_map<std::pair<const tf::OpKernel*, const CallSite*>, Entry> entries_;
  Entry* last_found_ = nullptr;
  size_t sweep_at_ = 1024;
};

class NodeTable {
 public:
  NodeTable(Journal& journal, const WatchOptions& options)
      : journal_(journal), options_(options), op_table_(options) {}

  // Takes no lock once the calling thread's `cache` knows the kernel.
  Node* Resolve(const Call& call, KernelMap& cache);

 private:
  Node* Intern(const Call& call);
  Node* KeepUnlisted(const tf::OpKernel& kernel, Node node);
  bool InputsWereScanned(const tf::OpKernel& kernel, const Node& node,
                         const std::string& graph) const;
  void NoteInGraph(const tf::OpKernel& kernel, const std::string& graph, bool finite, Node& node);

  Journal& journal_;
  const WatchOptions& options_;
  const OpTable op_table_;
  std::mutex mutex_;
  KernelMap known_;
  // Identical kernels share one record, so that recreating them does not grow the journal.
  std::unordered_map<std::string, Node> by_description_;
  // The nodes that found the journal full. One is reused once its kernel is gone. None is freed,
  // since a pool task that outlives the kernel may still read its id.
  struct Unlisted {
    std::weak_ptr<const tf::NodeProperties> kernel;
    Node node;
  };
  std::list<Unlisted> unlisted_, reusable_;
  size_t sweep_at_ = 1024;
  // For each node of each graph that has run, whether its outputs are scanned or known to be
  // finite.
  std::unordered_map<std::string, std::unordered_map<std::string, bool>> scanned_;
  std::unordered_map<std::string, uint32_t> first_ids_;  // by graph
  uint32_t last_id_ = 0;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_NODES_H_
