#ifndef TFNDBG_NATIVE_HOOK_CALL_H_
#define TFNDBG_NATIVE_HOOK_CALL_H_

#include "native/hook/origin.h"
#include "native/recorder/format.h"
#include "tensorflow/core/framework/device.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {

namespace tf = ::tensorflow;

constexpr int kMaxWatches = 4;

struct Node;

// One run of one kernel.
struct Call {
  tf::Device* device;
  tf::OpKernel* kernel;
  tf::OpKernelContext* context;
  Origin origin = {};
  uint64_t id = 0;
  int64_t start_ns = 0;

  // How each watch sees the call. A watch can end, and another take its slot, while a kernel runs.
  struct View {
    uint64_t watch_serial;  // zero if the watch in this slot passed the call over
    Node* node;
    int64_t step;
  } views[kMaxWatches] = {};
};

bool AnyWatch();
void BeginCall(Call& call);
void EndCall(const Call& call);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CALL_H_
