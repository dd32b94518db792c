// The latest errors of kernels and of tf.data's stages. A program may catch any number of errors,
// so they stay in memory until it dies of one.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_FAILURES_H_
#define TFNDBG_NATIVE_HOOK_WATCH_FAILURES_H_

#include <deque>
#include <mutex>

#include "native/hook/nonfinite/propagation.h"

namespace tfndbg {

class Failures {
 public:
  Failures(FlowTracker& flows, SavedCalls& saved, FilesRead& files)
      : flows_(flows), saved_(saved), files_(files) {}

  void NoteKernel(const Call& call, const Node& node, const CallKey& key, bool reads_inputs);
  void NoteStage(const FailedStage& stage, CallKey key);
  void Store(Journal& journal, DeferredGraphs& graphs);

 private:
  struct Failure {
    CallKey key;
    Fields fields;
    std::vector<PinnedTensor> tensors;
    std::shared_ptr<DeferredRecords> deferred;
  };

  void Add(Failure failure);

  FlowTracker& flows_;
  SavedCalls& saved_;
  FilesRead& files_;
  std::mutex mutex_;
  std::deque<Failure> latest_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_FAILURES_H_
