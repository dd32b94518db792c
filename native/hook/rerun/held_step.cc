#include "native/hook/rerun/held_step.h"

#include <sys/stat.h>

#include <fstream>

#include "absl/algorithm/container.h"
#include "native/hook/watch/memory.h"

namespace tfndbg {
namespace {

bool CanSave(const tf::Tensor& tensor) {
  return tensor.IsInitialized() &&
         (tf::DataTypeCanUseMemcpy(tensor.dtype()) || tensor.dtype() == tf::DT_STRING);
}

bool Encode(HeldTensor held, tf::TensorProto& proto) {
  if (!held.MoveToHost()) return false;
  held.tensor.AsProtoTensorContent(&proto);
  return true;
}

template <typename Message>
bool WriteMessage(const std::string& path, const Message& message) {
  std::ofstream file(path, std::ios::binary);
  // A message of over 2 GB gives no bytes.
  const std::string bytes = message.SerializeAsString();
  file.write(bytes.data(), bytes.size());
  file.close();
  if (file && !bytes.empty()) return true;
  remove(path.c_str());
  return false;
}

}  // namespace

bool HeldTensor::MoveToHost() {
  const Place place = device ? TensorMemory(*device).Locate(tensor, declared) : Place::kHost;
  if (place == Place::kUnknown) return false;
  if (place == Place::kDevice) {
    tf::Tensor copy;
    if (!DeviceStreams(device).CopyToHost(tensor, copy)) return false;
    tensor = std::move(copy);
  }
  device = nullptr;
  return true;
}

bool HeldStep::Admit(const tf::Tensor& tensor) {
  bytes_ += tensor.TotalBytes();
  if (bytes_ > limit_) Abandon("too large");
  return !abandoned_;
}

void HeldStep::AddInput(int slot, HeldTensor input) {
  if (CanSave(input.tensor) && Admit(input.tensor)) inputs_[slot] = std::move(input);
}

void HeldStep::AddElement(int slot, std::vector<HeldTensor> element) {
  for (const HeldTensor& each : element) {
    if (!CanSave(each.tensor)) return Abandon("not written");
    Admit(each.tensor);
  }
  if (!abandoned_) elements_[slot].push_back(std::move(element));
}

void HeldStep::Abandon(const char* reason) {
  if (!abandoned_) abandoned_ = reason;
  inputs_.clear();
  elements_.clear();
}

bool HeldStep::Holds(int slot, const tf::Tensor& tensor) const {
  const auto held = inputs_.find(slot);
  return held != inputs_.end() && held->second.tensor.data() == tensor.data();
}

bool HeldStep::Write(const std::string& folder) const {
  tf::GraphDef graph;
  *graph.add_node() = node_;
  if (mkdir(folder.c_str(), 0777) != 0 ||
      !WriteMessage(folder + "/library.pb", library_.ReachableDefinitions(graph).ToProto())) {
    return false;
  }
  for (const auto& [slot, input] : inputs_) {
    tf::TensorProto proto;
    const std::string path = absl::StrCat(folder, "/input-", slot, ".pb");
    if (!Encode(input, proto) || !WriteMessage(path, proto)) return false;
  }
  for (const auto& [slot, elements] : elements_) {
    // A NodeDef is the simplest message that has lists of tensors.
    tf::NodeDef lists;
    for (size_t i = 0; i < elements.size(); ++i) {
      auto& list = *(*lists.mutable_attr())[absl::StrCat(i)].mutable_list();
      const auto add = [&](const HeldTensor& each) { return Encode(each, *list.add_tensor()); };
      if (!absl::c_all_of(elements[i], add)) return false;
    }
    if (!WriteMessage(absl::StrCat(folder, "/iterator-", slot, ".pb"), lists)) return false;
  }
  // Last, since it marks the step as complete.
  return WriteMessage(folder + "/node.pb", node_);
}

}  // namespace tfndbg
