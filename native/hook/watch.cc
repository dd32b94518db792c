#include "native/hook/watch.h"

#include <cstdio>

#include "absl/algorithm/container.h"
#include "native/hook/tensors.h"

namespace tfndbg {
namespace {

// Of the cap, for the small files that Python writes beside ours.
constexpr size_t kMetadataBytes = 64 << 10;
// A kernel can have thousands of inputs; a finding needs only the first few and the bad ones.
constexpr int kPinnedPerRole = 16;

size_t TableBytes(size_t max_bytes) { return max_bytes / 4; }

void Count(uint64_t& counter, uint64_t amount = 1) {
  __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

bool ClaimOnce(std::atomic<bool>& claimed) {
  return !claimed.load(std::memory_order_relaxed) && !claimed.exchange(true);
}

}  // namespace

Watch::Watch(WatchOptions options, uint64_t serial)
    : options_(std::move(options)),
      serial_(serial),
      table_(options_.folder + "/table.bin", TableBytes(options_.max_bytes)),
      ring_(options_.folder + "/events.bin",
            options_.max_bytes - TableBytes(options_.max_bytes) - kMetadataBytes, table_),
      nodes_(table_, options_) {}

Watch::Writer* Watch::NewWriter() {
  std::lock_guard lock(writers_mutex_);
  return &writers_.emplace_back(ring_);
}

View Watch::Begin(const Call& call, Writer& writer) {
  Node* node = nodes_.Resolve(call, writer.kernels);
  const int64_t step =
      call.origin.function ? call.origin.step : marked_step_.load(std::memory_order_relaxed);
  if (!node->selected || (options_.every > 1 && step % options_.every != 0)) {
    Count(node->record->filtered_calls);
    return {serial_, node, step, false};
  }
  Count(node->record->id ? node->record->calls : table_.header().unlisted_calls);
  return {serial_, node, step, true};
}

void Watch::End(const Call& call, const View& view, CallKey key, int64_t end_ns, Writer& writer) {
  NodeRecord& totals = *view.node->record;
  key = Locate(key, view);
  const auto status = call.context->status().code();
  writer.calls.Write(CallRecord{0, key, end_ns - key.time_ns, static_cast<uint32_t>(status)});
  Count(totals.total_ns, end_ns - key.time_ns);
  key.time_ns = end_ns;
  if (status != absl::StatusCode::kOk) {
    Count(totals.failed_calls);
  } else if (options_.level != Level::kRecord) {
    InspectOutputs(call, *view.node, key, writer);
  }
}

void Watch::InspectOutputs(const Call& call, Node& node, const CallKey& key, Writer& writer) {
  bool nan = false, infinite = false;
  for (int slot = 0; slot < call.context->num_outputs(); ++slot) {
    const KernelTensor output(call, node, Role::kOutput, slot);
    if (!output.exists()) continue;
    if (output.unread() & ~__atomic_load_n(&node.record->unread, __ATOMIC_RELAXED)) {
      __atomic_fetch_or(&node.record->unread, output.unread(), __ATOMIC_RELAXED);
    }
    if (options_.level == Level::kCheck && output.LooksFinite()) continue;
    const TensorRecord record = output.Describe(key);
    writer.tensors.Write(record);
    nan |= record.health.nan > 0;
    infinite |= record.health.neg_inf > 0 || record.health.pos_inf > 0;
  }
  if (!nan && !infinite) return;
  Count(node.record->nonfinite_calls);
  const bool first = ClaimOnce(node.pinned_nonfinite);
  const bool first_nan = nan && ClaimOnce(node.pinned_nan);
  if (!first && !first_nan) return;
  Pin(call, node, key, Role::kOutput);
  Pin(call, node, key, Role::kInput);
}

// Copies the call's tensors to the table, where a later flood cannot push them out.
void Watch::Pin(const Call& call, const Node& node, const CallKey& key, Role role) {
  const int count =
      role == Role::kOutput ? call.context->num_outputs() : call.context->num_inputs();
  for (int slot = 0, bad = 0; slot < count && bad < kPinnedPerRole; ++slot) {
    const KernelTensor tensor(call, node, role, slot);
    if (!tensor.exists()) continue;
    const bool finite = tensor.LooksFinite();
    bad += !finite;
    if (slot < kPinnedPerRole || !finite) table_.Append(RecordType::kTensor, tensor.Describe(key));
  }
}

CallKey Watch::Locate(CallKey key, const View& view) const {
  if (view.watch_serial == serial_) {
    key.node = view.node->record->id;
    key.step = view.step;
  }
  return key;
}

void Watch::Interrupt(const Call* call, const View& view, const CallKey& key) {
  if (view.watch_serial != serial_) return;
  table_.Append(RecordType::kInterrupted, CallRecord{0, Locate(key, view)});
  // The dying kernel may hold the lock of a ref input.
  if (call && absl::c_none_of(call->kernel->input_types(), tf::IsRefType)) {
    Pin(*call, *view.node, Locate(key, view), Role::kInput);
  }
}

void Watch::Fail(const char* reason) {
  if (failed_.exchange(true)) return;
  std::fprintf(stderr, "tfndbg: the watch has stopped (%s); the program runs on\n", reason);
  try {
    table_.Note(std::string("everything after the watch failed: ") + reason);
  } catch (const std::bad_alloc&) {
  }
}

}  // namespace tfndbg
