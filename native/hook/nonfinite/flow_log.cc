#include "native/hook/nonfinite/flow_log.h"

#include "absl/strings/str_cat.h"
#include "native/hook/intercept/call.h"

namespace tfndbg {

void Pin(Journal& journal, const PinnedTensor& tensor, Priority priority) {
  const TensorRecord& record = tensor.record;
  journal.Append(RecordType::kTensor, record, {}, priority);
  if (tensor.first_bad < 0) return;
  Fields fields;
  fields.Add("kind", "first_bad")
      .Add("role", absl::StrCat(static_cast<int>(record.role)))
      .Add("slot", absl::StrCat(record.slot))
      .Add("index", absl::StrCat(tensor.first_bad));
  journal.AppendCallDetail(record.key, fields, priority);
}

std::string StartOf(const Flow& flow) {
  return absl::StrCat(flow.first->key.node, ":", static_cast<int>(flow.source), ":", flow.slot);
}

void FlowLog::StoreVariable(const Flow& flow, const CallKey& key, const std::string& name) {
  constexpr size_t kMostVariables = 8192;
  if (variables_.size() >= kMostVariables ||
      !variables_.emplace(flow.first->key.node, flow.source, flow.slot, name).second) {
    return;
  }
  Fields fields;
  fields.Add("kind", "variable").Add("name", name).Add("start", StartOf(flow));
  if (flow.used) fields.Add("used", "1");
  journal_.AppendCallDetail(key, fields, Priority::kBulk);
}

FlowRecord* FlowLog::Store(const Request& request, const Flow& flow, uint32_t fate) {
  if (flow.source == Source::kUnwritten) return nullptr;
  if (fate == kLeft && !flow.first->unseen_device.empty()) on_unseen_left_(flow);
  const uint32_t flags = (flow.nan ? kHasNan : 0) | (flow.used ? kUsed : 0) | fate;
  const uint32_t nan_node = flow.nan ? flow.last->key.node : 0;
  // A value that has left a pipeline is news again when it leaves the step that it was fed to.
  const std::tuple kind(flow.first->key.node, flow.source, flow.slot, nan_node, flags,
                        flow.first->unseen_device, fate == kLeft && request.site);
  if (const auto known = stored_.find(kind); known != stored_.end()) {
    ++known->second->count;
    return known->second;
  }
  // Masks and other supplied values must not use up the room that is kept for a failure.
  const bool likely_error = fate && (flow.source == Source::kComputed || (flow.nan && flow.used));
  FlowRecord* record = Append(flow, flags, likely_error ? Priority::kFailure : Priority::kNormal);
  if (!record) {
    if (fate) ++journal_.header().lost_flows;
    return nullptr;
  }
  PostNews(request);
  return stored_[kind] = record;
}

FlowRecord* FlowLog::Append(const Flow& flow, uint32_t flags, Priority priority) {
  constexpr size_t kPinnedBytes = sizeof(TensorRecord) + sizeof(CallDetailRecord) + 64;
  size_t bytes = sizeof(FlowRecord);
  for (Hop* hop = flow.last.get(); hop; hop = hop->previous.get()) {
    bytes += sizeof(HopRecord) + hop->file.size() +
             (hop->tensors ? hop->tensors->size() * kPinnedBytes : 0);
  }
  if (!journal_.HasRoom(bytes, priority)) return nullptr;

  const uint32_t id = stored_.size() + 1;
  if (const std::string& device = flow.first->unseen_device; !device.empty()) {
    const std::string json = absl::StrCat("{\"flow\": ", id, ", \"device\": \"", device, "\"}");
    journal_.AppendFields(RecordType::kDetail, 0, Fields().Add("kind", "unseen").Add("json", json),
                          priority);
  }
  for (Hop* hop = flow.last.get(); hop; hop = hop->previous.get()) {
    journal_.Append(RecordType::kHop, HopRecord{0, hop->key, id}, {}, priority);
    if (!hop->tensors) continue;
    for (const PinnedTensor& tensor : *hop->tensors) Pin(journal_, tensor, priority);
    if (const std::string file = std::exchange(hop->file, ""); !file.empty()) {
      journal_.AppendCallDetail(hop->key, Fields().Add("kind", "file").Add("file", file), priority);
    }
    hop->tensors->clear();
  }
  FlowRecord* record = journal_.Append(
      RecordType::kFlow,
      FlowRecord{0, id, flags, flow.source, uint32_t(flow.slot), flow.length, 0, 1, flow.witness},
      {}, priority);
  for (Hop* hop : {flow.first.get(), flow.last.get()}) {
    if (hop->deferred) hop->deferred->Store(journal_, graphs_, priority);
  }
  return record;
}

}  // namespace tfndbg
