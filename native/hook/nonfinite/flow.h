// The path of a NaN or an infinity, from where it entered the program to one tensor that has it.
#ifndef TFNDBG_NATIVE_HOOK_NONFINITE_FLOW_H_
#define TFNDBG_NATIVE_HOOK_NONFINITE_FLOW_H_

#include <memory>
#include <string>
#include <vector>

#include "native/recorder/format.h"

namespace tfndbg {

struct DeferredRecords;

// A tensor that is to be kept in the journal.
struct PinnedTensor {
  TensorRecord record;
  // The flat index of its first NaN or infinity, or -1 if it has none or that is not known.
  int64_t first_bad = -1;
};

// One kernel call that a bad value passed through.
struct Hop {
  std::shared_ptr<Hop> previous;
  CallKey key;
  // Only the first hop of a flow and its first NaN have these two. Hops of one call share them.
  std::shared_ptr<std::vector<PinnedTensor>> tensors;
  std::shared_ptr<DeferredRecords> deferred;
  // For a first hop whose bad value came from a device, and was not seen being made there.
  std::string unseen_device;
  // For a first hop in a pipeline: the file that its element was read from.
  std::string file;
};

struct Flow {
  std::shared_ptr<Hop> first, last;
  Source source;
  int slot;
  double witness;
  uint32_t length;  // in kernels after the first, up to the first NaN
  bool nan;         // if so, `last` is the first NaN
  bool used;        // a kernel has computed with it
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_NONFINITE_FLOW_H_
