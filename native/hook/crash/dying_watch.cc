// What a watch stores as its process dies. It runs in a signal handler, and may not allocate.
#include <unistd.h>

#include "absl/algorithm/container.h"
#include "native/hook/crash/handler.h"
#include "native/hook/watch/watch.h"

namespace tfndbg {
namespace {

constexpr int kInterruptedInputs = 16;

}  // namespace

void Watch::Interrupt(const Call* call, const View& view, const CallKey& key) {
  if (view.watch_serial != serial_) return;
  journal_.Append(RecordType::kInterrupted, CallRecord{0, Locate(key, view)}, {}, Priority::kFailure);
  if (call) view.node->deferred->Store(journal_, deferred_graphs_, Priority::kFailure);
  // The dying kernel may hold the lock of a ref input.
  if (!call || absl::c_any_of(call->kernel->input_types(), tf::IsRefType)) return;
  // Nor may a variable be locked.
  view.node->traits.reads_variables = false;
  for (int slot = 0;
       slot < std::min(SlotCount(*call, *view.node, Role::kInput), kInterruptedInputs); ++slot) {
    const KernelTensor input(*call, *view.node, Role::kInput, slot);
    if (input.exists()) journal_.Append(RecordType::kTensor, input.Describe(Locate(key, view)), {}, Priority::kFailure);
  }
  saved_.SaveCrash(*call, *view.node, Locate(key, view));
}

void Watch::Crash(const View& view, CrashRecord record, std::string_view fields) {
  record.key = Locate(record.key, view);
  journal_.AppendBytes(RecordType::kCrash, &record, sizeof record, fields);
  SaveCrashFiles(options_.folder);
  const std::string& notice = options_.crash_notice;
  [[maybe_unused]] const auto written = write(STDERR_FILENO, notice.data(), notice.size());
}

}  // namespace tfndbg
