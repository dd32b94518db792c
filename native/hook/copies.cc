#include "native/hook/copies.h"

#include "native/hook/sites.h"

namespace tfndbg {

void Copies::After(const Call& call, const Node& node) {
  const auto inputs = call.context->params_->inputs;
  const auto bytes = [&](size_t slot) -> uint64_t {
    const tf::TensorValue& input = inputs[slot];
    if (!input.tensor || input.is_ref()) return 0;
    return input->NumElements() * tf::DataTypeSize(input->dtype());
  };
  const std::string& device = call.device->name();
  if (!node.sends_to.empty() && bytes(0)) {
    Add(node.record->id, nullptr, device, node.sends_to, bytes(0));
  }
  const Operation* operation = call.request.operation;
  const Kind kind = node.traits.kind;
  if (!operation || kind == Kind::kResult || kind == Kind::kArgument) return;
  for (size_t slot = 0; slot < std::min(inputs.size(), std::size(operation->input_devices));
       ++slot) {
    const char* from = operation->input_devices[slot];
    if (from && from != device.c_str() && from != device && bytes(slot)) {
      Add(node.record->id, nullptr, from, device, bytes(slot));
    }
  }
}

void Copies::Add(uint32_t node, const Site* site, std::string_view from, std::string_view to,
                 uint64_t bytes) {
  std::lock_guard lock(mutex_);
  const auto [entry, added] =
      records_.try_emplace({node, site, std::string(from), std::string(to)});
  if (added) {
    Fields fields;
    AddSite(fields.Add("from", from).Add("to", to), site);
    entry->second =
        table_.Append(RecordType::kCopy, CopyRecord{0, sizeof(CopyRecord), node}, fields);
  }
  if (!entry->second) return;
  ++entry->second->calls;
  entry->second->bytes += bytes;
}

}  // namespace tfndbg
