// Sees the copies that eager mode makes between devices. No kernel runs for them.
#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_EAGER_COPIES_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_EAGER_COPIES_H_

#include "absl/container/inlined_vector.h"
#include "native/hook/intercept/call.h"
#include "tensorflow/c/eager/immediate_execution_tensor_handle.h"

namespace tensorflow {
class TensorHandle;
}

namespace tfndbg {

// TensorFlow keeps a copy of an op's input, or of a tensor that Python reads, in its handle, and
// calls it a mirror. While this lives, it looks out for new mirrors of the handles that it is
// given.
class NewMirrors {
 public:
  explicit NewMirrors(absl::Span<tf::ImmediateExecutionTensorHandle* const> handles);
  NewMirrors(const NewMirrors&) = delete;
  ~NewMirrors();

  // Tells the watches of those that the calling thread has made since the last time. It is called
  // as a kernel or a function starts, since inputs are copied just before.
  static void Report();
  // A function that has started copies no more inputs.
  static void ReportLast();

 private:
  struct Watched {
    tf::TensorHandle* handle;
    size_t mirrors;
  };
  absl::InlinedVector<Watched, 4> watched_;
  NewMirrors* const outer_;
};

// False if the handle's tensor is on a device, and is not known to have a bad value.
bool IsWorthReading(tf::ImmediateExecutionTensorHandle* handle);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_EAGER_COPIES_H_
