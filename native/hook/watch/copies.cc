#include "native/hook/watch/copies.h"

#include "native/hook/intercept/call_sites.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {

void Copies::After(const Call& call, const Node& node) {
  const auto bytes = [&](int slot) { return InputBytes(call, slot); };
  const std::string& device = call.device->name();
  if (node.is_transfer && !node.sends_to.empty() && bytes(0)) {
    Add(node.listed ? node.id : 0, nullptr, device, node.sends_to, bytes(0));
  }
  const Operation* operation = call.request.operation;
  const Kind kind = node.traits.kind;
  if (!operation || kind == Kind::kResult || kind == Kind::kArgument) return;
  const int inputs = SlotCount(call, node, Role::kInput);
  for (int slot = 0; slot < std::min<int>(inputs, std::size(operation->input_devices)); ++slot) {
    const char* from = operation->input_devices[slot];
    if (from && from != device.c_str() && from != device && bytes(slot)) {
      Add(node.listed ? node.id : 0, nullptr, from, device, bytes(slot));
    }
  }
}

void Copies::Add(uint32_t node, const CallSite* site, std::string_view from, std::string_view to,
                 uint64_t bytes) {
  std::lock_guard lock(mutex_);
  const auto [entry, added] =
      records_.try_emplace({node, site, std::string(from), std::string(to)});
  if (added) {
    Fields fields;
    AddCallSite(fields.Add("from", from).Add("to", to), site);
    entry->second =
        journal_.Append(RecordType::kCopy, CopyRecord{0, sizeof(CopyRecord), node}, fields);
  }
  if (!entry->second) return;
  ++entry->second->calls;
  entry->second->bytes += bytes;
}

}  // namespace tfndbg
