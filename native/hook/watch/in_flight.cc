#include "native/hook/watch/in_flight.h"

#include <algorithm>

#include "native/hook/watch/tensors.h"
#include "tensorflow/core/platform/hash.h"

namespace tfndbg {
namespace {

constexpr int64_t kLoopSampleNanoseconds = 250'000'000;

void Publish(InFlightRecord& in_flight, CallKey key) {
  const uint64_t call = std::exchange(key.call, 0);
  in_flight.key = key;
  __atomic_store_n(&in_flight.key.call, call, __ATOMIC_RELEASE);
}

int32_t ScalarInput(const Call& call, const Node& node, const char* name) {
  int slot, stop;
  if (!call.kernel->InputRange(name, &slot, &stop).ok()) {
    const auto attribute = call.kernel->def().attr().find(name);
    return attribute == call.kernel->def().attr().end() ? 0 : attribute->second.i();
  }
  const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
  const bool scalar = input.Holds(tf::DT_INT32) && input.shape().num_elements() == 1;
  return scalar ? *input.values<int32_t>() : 0;
}

// What cannot be read hashes to the iteration, and so never seems to repeat.
uint64_t LoopDigest(const KernelTensor& value, int64_t iteration) {
  if (value.dtype() == tf::DT_RESOURCE) return 0;
  if (!value.has_contents()) return iteration;
  uint64_t digest = value.shape().dims();
  for (const auto& dim : value.shape()) digest = tf::Hash64Combine(digest, dim.size);
  if (value.dtype() != tf::DT_STRING) {
    return tf::Hash64(value.bytes().data(), value.bytes().size(), digest);
  }
  for (int64_t i = 0; i < value.shape().num_elements(); ++i) {
    const tf::tstring& text = value.values<tf::tstring>()[i];
    digest = tf::Hash64(text.data(), text.size(), digest);
  }
  return digest;
}

}  // namespace

InFlightRecord* InFlightSlots::Take(InFlightKind kind) {
  Slots& slots = slots_[static_cast<int>(kind)];
  for (size_t tried = 0; tried < slots.records.size(); ++tried) {
    InFlightRecord* in_flight = slots.records[slots.next];
    if (!__atomic_load_n(&in_flight->key.call, __ATOMIC_ACQUIRE)) return in_flight;
    slots.next = (slots.next + 1) % slots.records.size();
  }
  InFlightRecord* in_flight = journal_.Append(RecordType::kInFlight, InFlightRecord{0, {}, kind});
  if (in_flight) slots.records.push_back(in_flight);
  return in_flight;
}

InFlightRecord* InFlightSlots::BeginKernel(const Call& call, const Node& node, const CallKey& key) {
  InFlightRecord* in_flight =
      Take(call.snapshots ? InFlightKind::kKernel : InFlightKind::kAsyncKernel);
  if (!in_flight) return nullptr;
  if (node.traits.is_collective) {
    in_flight->group_size = ScalarInput(call, node, "group_size");
    in_flight->group_key = ScalarInput(call, node, "group_key");
    in_flight->instance_key = ScalarInput(call, node, "instance_key");
  }
  Publish(*in_flight, key);
  return in_flight;
}

InFlightRecord* InFlightSlots::BeginStep(const CallKey& key) {
  InFlightRecord* in_flight = Take(InFlightKind::kStep);
  if (in_flight) Publish(*in_flight, key);
  return in_flight;
}

void InFlightSlots::End(InFlightRecord* in_flight, int64_t end_ns) {
  if (!in_flight) return;
  in_flight->key.time_ns = end_ns;
  __atomic_store_n(&in_flight->key.call, 0, __ATOMIC_RELEASE);
}

void WatchLoop(const Call& call, Node& node, const CallKey& key, Journal& journal) {
  LoopSamples& loop = *node.loop;
  if (key.iteration > 0 && key.time_ns - loop.since_ns < kLoopSampleNanoseconds) return;
  // Two runs of one loop at once spoil the samples, which then do not repeat.
  std::lock_guard lock(loop.mutex);
  const KernelTensor value(call, node, Role::kInput, 0);
  if (key.iteration == 0 || !value.exists()) {
    loop.since_ns = key.time_ns;
    loop.digests.clear();
    return;
  }
  auto& digests = loop.digests;
  digests.push_back(LoopDigest(value, key.iteration));
  constexpr size_t kLongestPeriod = 4;
  if (digests.size() < 2 * kLongestPeriod) return;
  bool repeats = false;
  for (size_t period = 1; period <= kLongestPeriod; ++period) {
    repeats |= std::equal(digests.begin() + period, digests.end(), digests.begin());
  }
  if (!loop.record) loop.record = journal.Append(RecordType::kLoop, LoopRecord{});
  if (loop.record) {
    loop.record->key = key;
    loop.record->repeats = repeats;
  }
  loop.since_ns = key.time_ns;
  digests.clear();
}

}  // namespace tfndbg
