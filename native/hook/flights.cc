#include "native/hook/flights.h"

#include <algorithm>

#include "tensorflow/core/platform/hash.h"

namespace tfndbg {
namespace {

constexpr int64_t kLoopSampleNanoseconds = 250'000'000;

void Publish(FlightRecord& flight, CallKey key) {
  const uint64_t call = std::exchange(key.call, 0);
  flight.key = key;
  __atomic_store_n(&flight.key.call, call, __ATOMIC_RELEASE);
}

int32_t ScalarInput(const Call& call, const char* name) {
  int slot, stop;
  if (!call.kernel->InputRange(name, &slot, &stop).ok()) {
    const auto attribute = call.kernel->def().attr().find(name);
    return attribute == call.kernel->def().attr().end() ? 0 : attribute->second.i();
  }
  const tf::Tensor* input = call.context->params_->inputs[slot].tensor;
  const bool scalar = input && input->dtype() == tf::DT_INT32 && input->NumElements() == 1;
  return scalar ? *static_cast<const int32_t*>(input->data()) : 0;
}

uint64_t LoopDigest(const tf::Tensor& value, int64_t iteration) {
  if (value.dtype() == tf::DT_RESOURCE) return 0;
  uint64_t digest = value.NumElements();
  if (value.dtype() == tf::DT_STRING) {
    const auto strings = value.unaligned_flat<tf::tstring>();
    for (int64_t i = 0; i < strings.size(); ++i) {
      digest = tf::Hash64(strings(i).data(), strings(i).size(), digest);
    }
    return digest;
  }
  if (!tf::DataTypeCanUseMemcpy(value.dtype()) || !value.IsInitialized()) return iteration;
  for (int i = 0; i < value.dims(); ++i) digest = tf::Hash64Combine(digest, value.dim_size(i));
  return tf::Hash64(value.tensor_data().data(), value.tensor_data().size(), digest);
}

}  // namespace

FlightRecord* Flights::Take(FlightKind kind) {
  Slots& slots = slots_[static_cast<int>(kind)];
  for (size_t tried = 0; tried < slots.records.size(); ++tried) {
    FlightRecord* flight = slots.records[slots.next];
    if (!__atomic_load_n(&flight->key.call, __ATOMIC_ACQUIRE)) return flight;
    slots.next = (slots.next + 1) % slots.records.size();
  }
  FlightRecord* flight = table_.Append(RecordType::kFlight, FlightRecord{0, {}, kind});
  if (flight) slots.records.push_back(flight);
  return flight;
}

FlightRecord* Flights::BeginKernel(const Call& call, const Node& node, const CallKey& key) {
  FlightRecord* flight = Take(call.snapshots ? FlightKind::kKernel : FlightKind::kAsyncKernel);
  if (!flight) return nullptr;
  if (node.traits.is_collective) {
    flight->group_size = ScalarInput(call, "group_size");
    flight->group_key = ScalarInput(call, "group_key");
    flight->instance_key = ScalarInput(call, "instance_key");
  }
  Publish(*flight, key);
  return flight;
}

FlightRecord* Flights::BeginStep(const CallKey& key) {
  FlightRecord* flight = Take(FlightKind::kStep);
  if (flight) Publish(*flight, key);
  return flight;
}

void Flights::End(FlightRecord* flight, int64_t end_ns) {
  if (!flight) return;
  flight->key.time_ns = end_ns;
  __atomic_store_n(&flight->key.call, 0, __ATOMIC_RELEASE);
}

void WatchLoop(const Call& call, Node& node, const CallKey& key, Table& table) {
  LoopSamples& loop = *node.loop;
  if (key.iteration > 0 && key.time_ns - loop.since_ns < kLoopSampleNanoseconds) return;
  // Two runs of one loop at once spoil the samples, which then do not repeat.
  std::lock_guard lock(loop.mutex);
  const tf::TensorValue& value = call.context->params_->inputs[0];
  if (key.iteration == 0 || !value.tensor || value.is_ref()) {
    loop.since_ns = key.time_ns;
    loop.digests.clear();
    return;
  }
  auto& digests = loop.digests;
  digests.push_back(LoopDigest(*value.tensor, key.iteration));
  constexpr size_t kLongestPeriod = 4;
  if (digests.size() < 2 * kLongestPeriod) return;
  bool repeats = false;
  for (size_t period = 1; period <= kLongestPeriod; ++period) {
    repeats |= std::equal(digests.begin() + period, digests.end(), digests.begin());
  }
  if (!loop.record) loop.record = table.Append(RecordType::kLoop, LoopRecord{});
  if (loop.record) {
    loop.record->key = key;
    loop.record->repeats = repeats;
  }
  loop.since_ns = key.time_ns;
  digests.clear();
}

}  // namespace tfndbg
