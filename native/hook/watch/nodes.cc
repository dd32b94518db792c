#include "native/hook/watch/nodes.h"

#include <cxxabi.h>
#include <fnmatch.h>

#include <algorithm>
#include <typeinfo>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "native/abi/kernel_code.h"
#include "native/hook/intercept/call_sites.h"
#include "native/hook/intercept/functions.h"
#include "native/hook/watch/tensors.h"
#include "tensorflow/core/graph/tensor_id.h"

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

// A compiled kernel has one long list of inputs, which says nothing of them.
std::vector<std::string> CompiledArgumentNames(const Call& call) {
  std::vector<std::string> names;
  for (int slot = 0, arguments = 0; slot < call.kernel->num_inputs(); ++slot) {
    const tf::ResourceHandle* handle = InputResource(call, slot);
    names.push_back(handle ? "variable " + VariableName(*handle)
                           : absl::StrCat("argument ", arguments++));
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

// Sorted, since their order in a NodeDef varies.
std::string Attributes(const tf::NodeDef& definition) {
  constexpr size_t kLongestValue = 120;
  std::vector<std::string> lines;
  for (const auto& [name, value] : definition.attr()) {
    if (name[0] == '_' || value.has_tensor() || name == "config_proto") continue;
    std::string text = tf::SummarizeAttrValue(value).substr(0, kLongestValue);
    absl::c_replace(text, '\n', ' ');
    lines.push_back(name + "=" + text);
  }
  absl::c_sort(lines);
  return absl::StrJoin(lines, "\n");
}

Fields Describe(const Call& call, const Traits& traits, const WatchOptions& options) {
  const tf::OpKernel& kernel = *call.kernel;
  Fields fields;
  fields.Add("name", kernel.name())
      .Add("op", kernel.type_string())
      .Add("device", call.device->name())
      .Add("class", ClassName(kernel))
      .Add("file", SourceFile(call, options))
      .Add("library", Library(*call.kernel))
      .Add("inputs", absl::StrJoin(kernel.def().input(), "\n"))
      .Add("arguments",
           absl::StrJoin(traits.is_xla ? CompiledArgumentNames(call) : ArgumentNames(kernel), "\n"))
      .Add("input_dtypes", JoinTypes(kernel.input_types()))
      .Add("output_dtypes", JoinTypes(kernel.output_types()))
      .Add("merged_ops", MergedOps(kernel.def()))
      .Add("attributes", Attributes(kernel.def()));
  const auto* registration = tf::OpRegistry::Global()->LookUp(kernel.type_string());
  if (!registration || registration->op_def.is_stateful()) fields.Add("stateful", "1");
  return fields;
}

// The function or the session's graph that the kernel is in.
std::string GraphName(const Call& call) {
  const FunctionRun& run = call.run;
  if (!run.runtime) return call.request.site ? call.request.site->graph : "";
  // A pool task can outlive the function that scheduled it. Its step id then differs.
  return run.step_id == call.context->step_id() ? FunctionName(run) : "";
}

// An eager op gets a node for each line that runs it, and a function's _Arg one for each line that
// calls the function. Other graph kernels take their line from the traced graph.
const CallSite* CallSiteOf(const Call& call) {
  const CallSite* site = call.request.site;
  if (!site) return nullptr;
  const std::string_view op = call.kernel->type_string_view();
  const bool eager = call.request.operation || (!call.run.runtime && site->graph.empty());
  return (eager ? op != "_Retval" : op == "_Arg") ? site : site->without_line;
}

void DescribeTransfer(const tf::OpKernel& kernel, Node& node) {
  const std::string& op = kernel.type_string();
  const bool sends = op == "_Send" || op == "_HostSend";
  if (!sends && op != "_Recv" && op != "_HostRecv") return;
  node.is_transfer = true;
  const auto& attributes = kernel.def().attr();
  const std::string &from = attributes.at("send_device").s(),
                    &to = attributes.at("recv_device").s();
  if (sends) node.sends_to = to;
  const auto is_cpu = [](const std::string& device) { return absl::StrContains(device, ":CPU:"); };
  if (is_cpu(from) && is_cpu(to)) return;
  node.transfer = attributes.at("tensor_name").s();
  if (!sends) node.received_from = is_cpu(from) ? "" : from;
}

bool MatchesAny(const Node& node, const tf::OpKernel& kernel,
                const std::vector<std::string>& patterns) {
  return absl::c_any_of(patterns,
                        [&](const auto& each) { return node.Matches(kernel, each.c_str()); });
}

bool Selected(const tf::OpKernel& kernel, const WatchOptions& options) {
  const auto matches = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), kernel.name().c_str(), 0) == 0;
  };
  const auto &ops = options.ops, &nodes = options.nodes;
  return (ops.empty() || std::count(ops.begin(), ops.end(), kernel.type_string())) &&
         (nodes.empty() || std::any_of(nodes.begin(), nodes.end(), matches));
}

bool IsFloat(tf::DataType type) {
  return tf::DataTypeIsFloating(tf::BaseType(type)) || tf::DataTypeIsComplex(tf::BaseType(type));
}

bool InputsLookFinite(const Call& call, const Node& node) {
  for (int slot = 0; slot < call.kernel->num_inputs(); ++slot) {
    if (!IsFloat(call.kernel->input_type(slot))) continue;
    const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (input.exists() && !input.LooksFinite()) return false;
  }
  return true;
}

// The node and its output. The name is empty if the kernel's definition does not give its inputs.
tf::TensorId ProducerOf(const tf::OpKernel& kernel, int slot) {
  return slot < kernel.def().input_size() ? tf::ParseTensorName(kernel.def().input(slot))
                                          : tf::TensorId("", 0);
}

}  // namespace

std::string FlagsKey(tf::OpKernel& kernel) {
  const std::string library = Library(kernel);
  tf::DataTypeVector types = kernel.input_types();
  types.erase(std::unique(types.begin(), types.end()), types.end());
  return absl::StrCat(kernel.type_string(), " ", ClassName(kernel), " ",
                      tf::DataTypeVectorString(types), " ", library.substr(library.rfind('/') + 1));
}

bool Node::Matches(const tf::OpKernel& kernel, const char* pattern) const {
  return fnmatch(pattern, kernel.name().c_str(), 0) == 0 ||
         fnmatch(pattern, kernel.type_string().c_str(), 0) == 0 ||
         fnmatch(pattern, asked_op.c_str(), 0) == 0;
}

bool MatchesMerged(const tf::OpKernel& kernel, const char* pattern) {
  if (kernel.type_string()[0] != '_') return false;
  const std::vector<std::string> ops = absl::StrSplit(MergedOps(kernel.def()), '\n');
  return absl::c_any_of(ops, [&](const auto& op) { return !fnmatch(pattern, op.c_str(), 0); });
}

Node* KernelMap::Find(const Call& call) {
  const auto found = entries_.find({call.kernel, CallSiteOf(call)});
  if (found == entries_.end()) return nullptr;
  Entry& entry = found->second;
  // Comparing the owners reads neither, which saves a cache miss.
  const auto& properties = call.kernel->props_;
  const bool same = !entry.properties.owner_before(properties) &&
                    !properties.owner_before(entry.properties) &&
                    entry.vtable == VtableOf(call.kernel) && entry.device == call.device;
  if (!same) return nullptr;
  // Kernels sweep our tables out of the cache, but come in much the same order at each step.
  if (last_found_) last_found_->next = {&*found, entry.node, entry.node->record};
  last_found_ = &entry;
  for (const void* address : entry.next) __builtin_prefetch(address);
  __builtin_prefetch(static_cast<const char*>(entry.next[0]) + 64);
  return entry.node;
}

void KernelMap::Insert(const Call& call, Node* node) {
  last_found_ = nullptr;
  if (entries_.size() >= sweep_at_) {
    absl::erase_if(entries_, [](const auto& entry) { return entry.second.properties.expired(); });
    sweep_at_ = std::max(sweep_at_, 2 * entries_.size());
  }
  entries_[{call.kernel, CallSiteOf(call)}] = {call.kernel->props_, VtableOf(call.kernel),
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

// Relies on a kernel's producers having run, and so been interned, before it. One that has not is a
// constant, which the executor hands on without a kernel call.
bool NodeTable::InputsWereScanned(const tf::OpKernel& kernel, const Node& node,
                                  const std::string& graph) const {
  const auto& scanned = scanned_.at(graph);
  const bool trusts_constants =
      node.on_cpu && !node.arguments_unseen && options_.sees_every_write();
  for (int slot = 0; slot < kernel.num_inputs(); ++slot) {
    if (!IsFloat(kernel.input_type(slot))) continue;
    const std::string producer(ProducerOf(kernel, slot).node());
    const auto found = scanned.find(producer);
    if (found == scanned.end() ? !trusts_constants || producer.empty() : !found->second) {
      return false;
    }
  }
  return true;
}

// `finite` is whether the inputs of its first call are, and so any constants among them.
void NodeTable::NoteInGraph(const tf::OpKernel& kernel, const std::string& graph, bool finite,
                            Node& node) {
  const Traits& traits = node.traits;
  const bool passes = traits.kind == Kind::kPasses;
  if (node.on_cpu) node.name_hash = absl::HashOf(graph, kernel.name_view());
  for (int slot = 0; passes && !traits.calls_function && slot < kernel.num_inputs(); ++slot) {
    const tf::TensorId producer = ProducerOf(kernel, slot);
    node.producers.push_back(absl::HashOf(graph, producer.node()) + producer.index());
  }
  if (options_.filters_kernels()) return;
  node.inputs_scanned = finite && InputsWereScanned(kernel, node, graph);
  node.trusts_variables = node.on_cpu && options_.sees_every_write() && traits.reads_variables &&
                          (passes || node.raises_flags);
  // Any other pass-through kernel may output a constant or a ref, which was never scanned.
  scanned_[graph][kernel.name()] =
      !passes || node.trusts_variables || (traits.forwards_input && node.inputs_scanned);
}

Node* NodeTable::Intern(const Call& call) {
  const tf::OpKernel& kernel = *call.kernel;
  const std::string graph = GraphName(call);
  Node node;
  node.asked_op = op_table_.AskedOp(kernel.type_string());
  node.selected = Selected(kernel, options_);
  node.keeps_inputs = MatchesAny(node, kernel, options_.keep_inputs);
  node.allowed = MatchesAny(node, kernel, options_.allow);
  node.sends_values = MatchesAny(node, kernel, options_.stream_values);
  node.ends_iteration = kernel.type_string() == "NextIteration";
  if (node.ends_iteration) node.loop = std::make_shared<LoopSamples>();
  node.on_cpu = call.device->device_type() == tf::DEVICE_CPU;
  node.memory = TensorMemory(*call.device);
  node.eager = absl::StartsWith(graph, "__wrapped__") || (graph.empty() && call.request.site);
  node.traits = TraitsOf(kernel, ClassName(kernel), op_table_);
  const std::string* executor = call.context->params_->executor_type;
  node.arguments_unseen = executor && *executor == "SINGLE_THREADED_EXECUTOR";
  // tf.function gives each result that the user returns an Identity of its own.
  const CallSite* site = CallSiteOf(call);
  node.only_for_gradient = node.eager ? site && !site->gradient_of.empty()
                                      : absl::StartsWith(graph, "__forward_") &&
                                            !absl::StartsWith(kernel.name(), "identity");
  DescribeTransfer(kernel, node);
  node.raises_flags = node.on_cpu && call.snapshots &&
                      (options_.tries_flags || options_.flag_raisers.count(FlagsKey(*call.kernel)));
  const std::string flags =
      absl::StrCat(kernel.type_string(), " ", node.selected, node.on_cpu, node.eager,
                   node.traits.is_xla, node.traits.first_unwritten_output);

  Fields fields = Describe(call, node.traits, options_);
  if (!node.eager) fields.Add("graph", graph);
  if (node.eager) fields.Add("eager", "1");
  const bool has_variable = node.traits.reads_variables || node.traits.writes_variables;
  if (has_variable && !node.eager && !node.traits.is_xla && kernel.num_inputs() > 0) {
    if (const auto* handle = InputResource(call, 0)) fields.Add("variable", VariableName(*handle));
  }
  if (call.context->frame_iter().frame_id != 0) fields.Add("in_loop", "1");
  if (node.traits.kind == Kind::kPasses) fields.Add("passes", "1");
  if (node.on_cpu && (node.raises_flags || node.traits.bounded)) fields.Add("trusts_inputs", "1");
  if (node.arguments_unseen && !node.eager) fields.Add("unseen_arguments", "1");
  AddCallSite(fields, site);
  const std::string description = fields.bytes() + flags;
  const bool in_graph = !node.eager && !graph.empty();
  const bool finite = !in_graph || !node.on_cpu || options_.level == Level::kRecord ||
                      options_.filters_kernels() || InputsLookFinite(call, node);
  if (auto found = by_description_.find(description); found != by_description_.end()) {
    // Grappler may have folded other constants into this instance of the graph.
    if (!finite) __atomic_store_n(&found->second.inputs_scanned, false, __ATOMIC_RELAXED);
    return &found->second;
  }
  if (!node.eager && scanned_.try_emplace(graph).second) PostNews(call.request);
  if (in_graph) NoteInGraph(kernel, graph, finite, node);

  node.id = ++last_id_;
  node.first_of_graph = node.eager ? node.id : first_ids_.try_emplace(graph, node.id).first->second;
  node.name = kernel.name();
  node.deferred = std::make_shared<DeferredRecords>();
  if (!node.eager) node.deferred->graph = graph;
  const NodeRecord record = {0, sizeof(NodeRecord), node.id};
  node.record = journal_.Append(RecordType::kNode, record, fields, Priority::kBulk);
  if (node.record) return &(by_description_[description] = node);

  node.listed = node.deferred->listed = false;
  node.deferred->fields = std::move(fields);
  node.record = &(node.deferred->record = record);
  return KeepUnlisted(kernel, std::move(node));
}

Node* NodeTable::KeepUnlisted(const tf::OpKernel& kernel, Node node) {
  if (reusable_.empty() && unlisted_.size() >= sweep_at_) {
    for (auto each = unlisted_.begin(); each != unlisted_.end();) {
      const auto current = each++;
      if (current->kernel.expired()) reusable_.splice(reusable_.end(), unlisted_, current);
    }
    sweep_at_ = std::max(sweep_at_, 2 * unlisted_.size());
  }
  if (reusable_.empty()) reusable_.emplace_back();
  unlisted_.splice(unlisted_.end(), reusable_, reusable_.begin());
  return &(unlisted_.back() = {kernel.props_, std::move(node)}).node;
}

}  // namespace tfndbg
