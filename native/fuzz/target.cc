#include "native/fuzz/target.h"

#include "absl/algorithm/container.h"
#include "native/fuzz/allocator.h"
#include "tensorflow/core/framework/kernel_def_util.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/lib/strings/proto_serialization.h"

namespace tfndbg::fuzz {
namespace {

constexpr size_t kMostNodes = 2048;

bool HasUsableTypes(const tf::KernelDef& kernel) {
  return absl::c_all_of(kernel.constraint(), [](const auto& constraint) {
    const auto& types = constraint.allowed_values().list().type();
    return types.empty() ||
           absl::c_any_of(types, [](int type) { return CanMake(tf::DataType(type)); });
  });
}

bool IsType(const tf::OpDef::AttrDef& attribute) {
  return attribute.type() == "type" || attribute.type() == "list(type)";
}

bool IsIndexType(int type) {
  return type == tf::DT_INT16 || type == tf::DT_INT32 || type == tf::DT_INT64;
}

// The types that the kernel takes for the attribute. Empty if it takes any.
std::vector<int> TypesOf(const tf::OpDef::AttrDef& attribute, const tf::KernelDef& kernel) {
  const tf::AttrValue* allowed = &attribute.allowed_values();
  for (const auto& constraint : kernel.constraint()) {
    if (constraint.name() == attribute.name()) allowed = &constraint.allowed_values();
  }
  return {allowed->list().type().begin(), allowed->list().type().end()};
}

// Returns whether the kernel takes any of `dtypes` for the attribute.
bool Narrow(const tf::OpDef::AttrDef& attribute, const std::vector<int>& dtypes,
            tf::KernelDef& kernel) {
  const std::vector<int> taken = TypesOf(attribute, kernel);
  auto& constraints = *kernel.mutable_constraint();
  const auto old =
      absl::c_find_if(constraints, [&](auto& each) { return each.name() == attribute.name(); });
  auto& constraint = old == constraints.end() ? *constraints.Add() : *old;
  constraint.set_name(attribute.name());
  auto& types = *constraint.mutable_allowed_values()->mutable_list()->mutable_type();
  types.Clear();
  for (const int type : dtypes) {
    if (taken.empty() || absl::c_linear_search(taken, type)) types.Add(type);
  }
  return !types.empty();
}

}  // namespace

bool CanMake(tf::DataType type) { return type == tf::DT_STRING || tf::DataTypeCanUseMemcpy(type); }

Target::Target(const std::string& name) {
  if (!tf::OpRegistry::Global()->LookUpOpDef(name, &op_).ok()) op_ = nullptr;
  const auto add = [&](const tf::KernelDef& kernel, const CreateKernel& create) {
    if (kernel.op() == name && HasUsableTypes(kernel) &&
        (kernel.device_type() == tf::DEVICE_CPU || kernel.device_type() == tf::DEVICE_DEFAULT)) {
      kernels_.push_back({kernel, create});
    }
  };
  ForEachOffer([&](const std::string& bytes, const CreateKernel& create) {
    if (tf::KernelDef kernel; kernel.ParseFromString(bytes)) add(kernel, create);
  });
  if (IsPrebuilt()) {
    const tf::KernelList registered = tf::GetRegisteredKernelsForOp(name);
    for (const tf::KernelDef& kernel : registered.kernel()) add(kernel, CreateRegisteredKernel);
  }
  absl::c_stable_partition(
      kernels_, [](const Kernel& each) { return each.definition.device_type() == tf::DEVICE_CPU; });
}

// Follows the rule for stock ops, in tfnative_dbg/catalog/selection.py: an attribute is left alone
// if it takes none of `dtypes`, or if it is an index type beside another type.
void Target::KeepOnly(const std::vector<int>& dtypes) {
  bool is_taken = absl::c_any_of(
      op_->input_arg(), [&](auto& input) { return absl::c_linear_search(dtypes, input.type()); });
  for (const auto& attribute : op_->attr()) {
    if (!IsType(attribute)) continue;
    bool is_index = absl::c_count_if(op_->attr(), IsType) > 1;
    std::vector<Kernel> narrowed;
    for (Kernel kernel : kernels_) {
      const std::vector<int> types = TypesOf(attribute, kernel.definition);
      is_index = is_index && !types.empty() && absl::c_all_of(types, IsIndexType);
      if (Narrow(attribute, dtypes, kernel.definition)) narrowed.push_back(kernel);
    }
    if (is_index || narrowed.empty()) continue;
    kernels_ = narrowed;
    is_taken = true;
  }
  if (!is_taken) kernels_.clear();
}

std::shared_ptr<Node> Target::MakeNode(const std::string& bytes) const {
  auto node = std::make_shared<Node>();
  tf::NodeDef& definition = node->definition;
  if (!definition.ParseFromString(bytes) || definition.op() != op_->name()) return nullptr;
  tf::AddDefaultsToNodeDef(*op_, &definition);
  if (!tf::InOutTypesForNode(definition, *op_, &node->input_types, &node->output_types).ok() ||
      !absl::c_all_of(node->input_types, CanMake)) {
    return nullptr;
  }
  node->bytes = bytes;
  definition.set_name("fuzzed");
  definition.clear_input();
  for (size_t i = 0; i < node->input_types.size(); ++i) definition.add_input(absl::StrCat("in", i));
  if (!tf::ValidateNodeDef(definition, *op_).ok()) return nullptr;

  const std::string& label = tf::GetNodeAttrString(definition, "_kernel");
  for (const Kernel& kernel : kernels_) {
    bool matches = false;
    if (tf::KernelAttrsMatch(kernel.definition, definition, &matches).ok() && matches &&
        kernel.definition.label() == label) {
      node->kernel = &kernel;
      return node;
    }
  }
  return nullptr;
}

std::shared_ptr<Node> Target::NodeForBytes(const std::string& bytes) {
  if (const auto known = nodes_.find(bytes); known != nodes_.end()) return known->second;
  if (nodes_.size() >= kMostNodes) nodes_.clear();
  return nodes_[bytes] = MakeNode(bytes);
}

std::shared_ptr<Node> Target::NodeFor(const tf::NodeDef& definition) {
  tf::NodeDef bare;
  bare.set_op(op_->name());
  *bare.mutable_attr() = definition.attr();
  std::string bytes;
  return tf::SerializeToStringDeterministic(bare, &bytes) ? NodeForBytes(bytes) : nullptr;
}

std::optional<Call> Target::Parse(absl::string_view entry) {
  // Reused, since an allocation under ASAN costs as much as a small kernel.
  static auto& list = *new tf::AttrValue::ListValue;
  if (!list.ParseFromArray(entry.data(), entry.size()) || list.s_size() != 1) return std::nullopt;
  Call call = {NodeForBytes(list.s(0))};
  if (!call.node || call.node->input_types.size() != size_t(list.tensor_size()))
    return std::nullopt;
  call.inputs.resize(list.tensor_size());
  BoundedAllocator::Get().StartCall();
  for (int i = 0; i < list.tensor_size(); ++i) {
    if (list.tensor(i).dtype() != call.node->input_types[i] ||
        !call.inputs[i].FromProto(&BoundedAllocator::Get(), list.tensor(i))) {
      return std::nullopt;
    }
  }
  return call;
}

std::string Target::Serialize(const Call& call) {
  static auto& list = *new tf::AttrValue::ListValue;
  list.Clear();
  list.add_s(call.node->bytes);
  for (const tf::Tensor& input : call.inputs) {
    if (input.dtype() == tf::DT_STRING) {
      input.AsProtoField(list.add_tensor());
    } else {
      input.AsProtoTensorContent(list.add_tensor());
    }
  }
  return list.SerializeAsString();
}

}  // namespace tfndbg::fuzz
