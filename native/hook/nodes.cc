#include "native/hook/nodes.h"

#include <cxxabi.h>
#include <fnmatch.h>

#include <algorithm>
#include <climits>
#include <typeinfo>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "native/abi/kernel_code.h"

namespace tfndbg {
namespace {

std::string ClassName(const tf::OpKernel& kernel) {
  const char* mangled = typeid(kernel).name();
  std::unique_ptr<char, decltype(&free)> name(
      abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), free);
  return name ? name.get() : mangled;
}

// Where the code that is about to run was loaded from, which tells a rebuilt kernel from the stock.
std::string Library(tf::OpKernel& kernel) {
  const char* library = LibraryOfCode(*ComputeSlot(kernel));
  return library ? library : "";
}

std::string SourceFile(const Call& call, const WatchOptions& options) {
  const std::string& op = call.kernel->type_string();
  if (call.device->device_type() != tf::DEVICE_CPU) return "";
  auto found = options.files.find(op);
  std::string registered_class;
  if (found == options.files.end() &&
      tf::FindKernelDef(tf::DeviceType(tf::DEVICE_CPU), call.kernel->def(), nullptr,
                        &registered_class)
          .ok()) {
    found = options.files.find(op + " " + registered_class);
  }
  return found == options.files.end() ? "" : found->second;
}

// The op's name for each input; a list repeats its name.
std::vector<std::string> ArgumentNames(const tf::OpKernel& kernel) {
  std::vector<std::string> names(kernel.num_inputs());
  const auto* registration = tf::OpRegistry::Global()->LookUp(kernel.type_string());
  if (!registration) return names;
  for (const auto& argument : registration->op_def.input_arg()) {
    int start, stop;
    if (!kernel.InputRange(argument.name(), &start, &stop).ok()) continue;
    for (int i = start; i < std::min(stop, kernel.num_inputs()); ++i) names[i] = argument.name();
  }
  return names;
}

std::string JoinTypes(const tf::DataTypeVector& types) {
  return absl::StrJoin(types, "\n", [](std::string* out, tf::DataType type) {
    out->append(std::to_string(tf::BaseType(type)));
  });
}

// The ops that a graph optimiser has merged into this one.
std::string MergedOps(const tf::NodeDef& definition) {
  for (const char* attribute : {"fused_ops", "op_names"}) {
    const auto found = definition.attr().find(attribute);
    if (found != definition.attr().end()) return absl::StrJoin(found->second.list().s(), "\n");
  }
  return "";
}

Fields Describe(const Call& call, const WatchOptions& options) {
  const tf::OpKernel& kernel = *call.kernel;
  Fields fields;
  fields.Add("name", kernel.name())
      .Add("op", kernel.type_string())
      .Add("device", call.device->name())
      .Add("class", ClassName(kernel))
      .Add("file", SourceFile(call, options))
      .Add("library", Library(*call.kernel))
      .Add("inputs", absl::StrJoin(kernel.def().input(), "\n"))
      .Add("arguments", absl::StrJoin(ArgumentNames(kernel), "\n"))
      .Add("input_dtypes", JoinTypes(kernel.input_types()))
      .Add("output_dtypes", JoinTypes(kernel.output_types()))
      .Add("merged_ops", MergedOps(kernel.def()));
  return fields;
}

int FirstUnwrittenOutput(const tf::OpKernel& kernel) {
  const std::string& op = kernel.type_string();
  if (op == "Empty") {
    const auto init = kernel.def().attr().find("init");
    return init != kernel.def().attr().end() && init->second.b() ? INT_MAX : 0;
  }
  if (op == "TemporaryVariable" || op == "_ParallelConcatStart" || op == "_ParallelConcatUpdate" ||
      absl::StartsWith(op, "_ScopedAllocator")) {
    return 0;
  }
  // The rest are reserve space, which only some devices and modes fill.
  if (absl::StrContains(op, "FusedBatchNorm")) return 3;
  // oneDNN's pooling adds a workspace.
  if (absl::StartsWith(op, "_Mkl") && absl::StrContains(op, "MaxPool")) return 1;
  return INT_MAX;
}

bool Selected(const tf::OpKernel& kernel, const WatchOptions& options) {
  const auto matches = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), kernel.name().c_str(), 0) == 0;
  };
  const auto &ops = options.ops, &nodes = options.nodes;
  return (ops.empty() || std::count(ops.begin(), ops.end(), kernel.type_string())) &&
         (nodes.empty() || std::any_of(nodes.begin(), nodes.end(), matches));
}

}  // namespace

Node* KernelMap::Find(const Call& call) const {
  const auto found = entries_.find(call.kernel);
  if (found == entries_.end()) return nullptr;
  const Entry& entry = found->second;
  const bool same = entry.definition == &call.kernel->def() && !entry.properties.expired() &&
                    entry.vtable == VtableOf(call.kernel) && entry.device == call.device;
  return same ? entry.node : nullptr;
}

void KernelMap::Insert(const Call& call, Node* node) {
  if (entries_.size() >= sweep_at_) {
    absl::erase_if(entries_, [](const auto& entry) { return entry.second.properties.expired(); });
    sweep_at_ = std::max(sweep_at_, 2 * entries_.size());
  }
  entries_[call.kernel] = {call.kernel->props_, &call.kernel->def(), VtableOf(call.kernel),
                           call.device, node};
}

Node* NodeTable::Resolve(const Call& call, KernelMap& cache) {
  if (Node* node = cache.Find(call)) return node;
  std::lock_guard lock(mutex_);
  Node* node = known_.Find(call);
  if (!node) {
    node = Intern(call);
    known_.Insert(call, node);
  }
  cache.Insert(call, node);
  return node;
}

Node* NodeTable::Intern(const Call& call) {
  const bool selected = Selected(*call.kernel, options_);
  const bool on_cpu = call.device->device_type() == tf::DEVICE_CPU;
  const int first_unwritten = FirstUnwrittenOutput(*call.kernel);
  const Fields fields = Describe(call, options_);
  const std::string description = fields.bytes() + std::to_string(first_unwritten);
  if (auto found = by_description_.find(description); found != by_description_.end()) {
    return &found->second;
  }

  const uint32_t id = by_description_.size() + 1;
  NodeRecord* record =
      table_.Append(RecordType::kNode, NodeRecord{0, sizeof(NodeRecord), id}, fields);
  Node& node =
      record ? by_description_[description] : unlisted_[{selected, on_cpu, first_unwritten}];
  if (!node.record) {
    node.record = record ? record : &unlisted_record_;
    node.name = record ? call.kernel->name() : "";
    node.selected = selected;
    node.on_cpu = on_cpu;
    node.first_unwritten_output = first_unwritten;
  }
  return &node;
}

}  // namespace tfndbg
