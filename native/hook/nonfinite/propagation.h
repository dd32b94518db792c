// Follows each NaN and infinity from where it entered the program to where it leaves a call. It
// only notes what happened: tfnative_dbg/findings/nonfinite.py decides what is a fault.
#ifndef TFNDBG_NATIVE_HOOK_NONFINITE_PROPAGATION_H_
#define TFNDBG_NATIVE_HOOK_NONFINITE_PROPAGATION_H_

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "native/hook/crash/saved_calls.h"
#include "native/hook/nonfinite/bad_buffers.h"
#include "native/hook/watch/tensors.h"
#include "native/recorder/journal.h"

namespace tfndbg {

// One kernel call on a bad value's way.
struct Hop {
  std::shared_ptr<Hop> previous;
  CallKey key;
  // Shared by the hops of one call, and only there for the first of a flow and its first NaN.
  std::shared_ptr<std::vector<TensorRecord>> tensors;
};

// An output or a written variable that has a NaN or an infinity.
struct BadOutput {
  const void* address;
  TensorRecord record;
};

// Nothing here runs for a kernel whose inputs and outputs are finite, other than Before.
class FlowTracker {
 public:
  // With kernels filtered out, a value cannot be followed, so it is taken to leave at once.
  FlowTracker(Journal& journal, SavedCalls& saved, bool partial)
      : journal_(journal), saved_(saved), partial_(partial) {}

  // Keeps what the kernel may overwrite. Returns whether an input is bad.
  bool Before(const Call& call, const Node& node, bool first_call);
  void After(const Call& call, const Node& node, const CallKey& key,
             const std::vector<BadOutput>& outputs);
  // For a kernel with a bad input and no bad output, and for a function's result.
  void AfterInputsOnly(const Call& call, const Node& node, const CallKey& key);
  // For a tensor that leaves with no kernel's help.
  void Leave(const Request& request, const void* address, const Health& health);
  bool any() const { return buffers_.any(); }
  // Whatever an unwritten output holds means nothing.
  void NoteUnwritten(const KernelTensor& output, const CallKey& key);

 private:
  struct BadInput {
    const void* address;
    int slot;
    Health health;
  };
  struct Inputs {
    std::vector<TensorRecord> records;
    std::vector<BadInput> bad;
  };
  using Tensors = std::shared_ptr<std::vector<TensorRecord>>;

  void Follow(const Call& call, const Node& node, const CallKey& key,
              const std::vector<BadOutput>& outputs, const Inputs& inputs);
  Inputs DescribeInputs(const Call& call, const Node& node, const CallKey& key);
  bool Carry(const Call& call, const Node& node, const BadOutput& output);
  std::vector<Flow> Inherit(const Call& call, const CallKey& key, const Inputs& inputs,
                            const Tensors& tensors);
  Flow Start(const Call& call, const CallKey& key, Source source, int slot, const Tensors& tensors,
             bool nan, double witness = NAN);
  void Store(const Request& request, const Flow& flow, bool left);
  std::vector<Flow>& Held(bool in_pipeline, bool nan) { return held_[in_pipeline][nan]; }

  Journal& journal_;
  SavedCalls& saved_;
  const bool partial_;
  std::mutex mutex_;
  BadBuffers buffers_;
  std::set<const Node*> saved_nodes_;
  // The last bad values that went into a pipeline, and into any other container. What comes out
  // of one may be a copy, and so cannot be told by its address.
  std::vector<Flow> held_[2][2];
  // By first node, source, slot, node of the first NaN, and flags. Null if the journal was full.
  std::map<std::tuple<uint32_t, Source, int, uint32_t, uint32_t>, FlowRecord*> stored_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_NONFINITE_PROPAGATION_H_
