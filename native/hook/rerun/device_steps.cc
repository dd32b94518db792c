#include "native/hook/rerun/device_steps.h"

#include "absl/algorithm/container.h"
#include "native/hook/watch/finite_checks.h"
#include "tensorflow/c/eager/immediate_execution_context.h"
#include "tensorflow/core/framework/variant.h"

namespace tfndbg {
namespace {

// A loop can send a new tensor in each iteration.
constexpr size_t kMostExits = 1 << 14;

bool SendsToAnotherProcess(const Call& call, const Node& node) {
  return !node.sends_to.empty() &&
         !tf::DeviceNameUtils::IsSameAddressSpace(node.sends_to, call.device->name());
}

// Visits the kernel's tensors that outlive its step.
template <typename Visit>
void ForEachExit(const Call& call, const Node& node, Visit visit) {
  const auto each = [&](Role role, auto leaves) {
    for (int slot = 0; slot < SlotCount(call, node, role); ++slot) {
      if (!leaves(slot)) continue;
      const KernelTensor tensor(call, node, role, slot, When::kBeforeKernel);
      if (tensor.exists()) visit(tensor, slot);
    }
  };
  const Kind kind = node.traits.kind;
  const bool is_result = kind == Kind::kResult && !call.nested && !node.only_for_gradient;
  // An embedding can be far larger than the rows that are added to it.
  const bool is_sparse = node.traits.indices_slot >= 0;
  each(Role::kInput, [&](int slot) {
    return is_result || SendsToAnotherProcess(call, node) ||
           (is_sparse && call.kernel->input_type(slot) != tf::DT_RESOURCE);
  });
  each(Role::kVariable, [&](int) { return !is_sparse; });
  each(Role::kOutput, [&](int slot) {
    return node.eager || (kind != Kind::kPasses && tf::IsRefType(call.kernel->output_type(slot)));
  });
}

// The tensors that a kernel has taken from an iterator. None at the end of the data.
std::vector<HeldTensor> TakenElement(const Call& call, const Node& node) {
  std::vector<HeldTensor> element;
  for (int slot = 0; slot < SlotCount(call, node, Role::kOutput); ++slot) {
    const KernelTensor output(call, node, Role::kOutput, slot);
    if (!output.exists()) continue;
    const tf::Tensor& tensor = output.tensor();
    const auto* variant = tensor.dtype() == tf::DT_VARIANT && tensor.NumElements() == 1
                              ? static_cast<const tf::Variant*>(tensor.data())
                              : nullptr;
    if (!variant || variant->TypeName() != "tensorflow::data::Optional") {
      element.push_back({tensor, call.device, output.DeclaredMemory()});
      continue;
    }
    tf::VariantTensorData encoded;
    variant->Encode(&encoded);
    for (const tf::Tensor& inner : encoded.tensors()) element.push_back({inner, call.device});
  }
  return element;
}

}  // namespace

DeviceSteps::Step* DeviceSteps::Find(const CallKey& key) {
  const auto found = open_.find({key.function, key.step});
  return found == open_.end() ? nullptr : &found->second;
}

void DeviceSteps::Open(const CallKey& key) {
  std::lock_guard lock(mutex_);
  open_[{key.function, key.step}].key = key;
}

void DeviceSteps::Hold(const CallKey& key, const tf::ImmediateExecutionOperation& call) {
  std::unique_lock lock(mutex_);
  Step* step = Find(key);
  if (!step) return;
  const bool first_call = called_.insert(call.Name()).second;
  // No kernel of this step has started, and only this thread closes it.
  lock.unlock();
  step->caller.set_name("step");
  step->caller.set_op(call.Name());
  step->held = saved_.NewStep(step->caller, *call.GetContext()->FuncLibDef());
  if (step->held) step->resources = HoldArguments(call, first_call, *step->held);
}

bool DeviceSteps::AddExits(const Call& call, Node& node, const CallKey& key) {
  // Collected first, so that no variable's lock is taken under ours.
  std::vector<std::pair<BufferId, Exit>> exits;
  bool readable = true;
  ForEachExit(call, node, [&](const KernelTensor& tensor, int slot) {
    readable &= !(tensor.unread_so_far() & (kAcceleratorMemory | kUnknownDtype));
    if (!tensor.has_floats()) return;
    Exit exit = {&node, key, tensor.role(), slot, {{}, call.device, tensor.DeclaredMemory()}};
    if (tensor.variable()) {
      exit.variable = tensor.ShareVariable();
    } else {
      exit.value.tensor = tensor.tensor();
    }
    exits.emplace_back(tensor.buffer(), std::move(exit));
  });
  std::lock_guard lock(mutex_);
  Step* step = Find(key);
  if (!step || step->exits.size() >= kMostExits) return false;
  for (auto& [id, exit] : exits) step->exits.insert_or_assign(id, std::move(exit));
  return readable;
}

void DeviceSteps::NoteResourceUse(const Call& call, const Node& node, const CallKey& key) {
  const tf::ResourceHandle* handle = InputResource(call, 0);
  if (!handle) return;
  std::optional<tf::Tensor> updated;
  if (!node.traits.gets_next) {
    const KernelTensor variable(call, node, Role::kVariable, 0);
    if (variable.exists()) updated = variable.tensor();
  }
  std::lock_guard lock(mutex_);
  Step* step = Find(key);
  if (!step || !step->held) return;
  const auto slot = step->resources.find(ResourceName(*handle));
  if (slot == step->resources.end()) return;
  if (!node.traits.gets_next) {
    // A sparse update ignores references to the buffer. See the comment on tensorflow::Var.
    if (updated && step->held->Holds(slot->second, *updated)) step->held->Abandon("overwritten");
  } else if (auto element = TakenElement(call, node); !element.empty()) {
    step->held->AddElement(slot->second, std::move(element));
  }
}

void DeviceSteps::NoteBad(const CallKey& key, const std::vector<BadExit>& exits, bool bad_inputs) {
  std::lock_guard lock(mutex_);
  Step* step = Find(key);
  if (!step || step->bad.size() >= kMostExits) return;
  step->bad.insert(step->bad.end(), exits.begin(), exits.end());
  step->bad_inputs |= bad_inputs;
}

std::vector<Node*> DeviceSteps::CheckExits(Step& step, const Request& request) {
  FiniteChecks checks;
  for (auto& [id, exit] : step.exits) {
    if (exit.variable) {
      tf::tf_shared_lock lock(*exit.variable->mu());
      exit.value.tensor = *exit.variable->tensor();
    }
    checks.Enqueue(DeviceStreams(exit.value.device), exit.value.tensor, exit.value.declared);
  }
  const std::vector<FiniteChecks::Verdict> verdicts = checks.Settle();

  std::vector<Node*> unread;
  std::vector<UnseenExit> bad;
  auto verdict = verdicts.begin();
  for (auto& [id, exit] : step.exits) {
    const FiniteChecks::Verdict own = *verdict++;
    if (own == FiniteChecks::Verdict::kFinite) continue;
    const std::string device = exit.value.device->name();
    if (own == FiniteChecks::Verdict::kUnknown || !exit.value.MoveToHost()) {
      unread.push_back(exit.node);
      continue;
    }
    const TensorRecord record = DescribeOnHost(exit.value.tensor, exit.key, exit.role, exit.slot);
    bad.push_back({{id, record}, exit.node, device});
    exit.value.tensor = {};
  }
  absl::c_sort(bad, [](auto& a, auto& b) {
    return a.output.record.key.time_ns < b.output.record.key.time_ns;
  });
  for (const UnseenExit& each : flows_.NoteExits(request, std::move(bad))) {
    const TensorRecord& record = each.output.record;
    step.bad.push_back({record.key.node, record.role, record.slot, HasNan(record.health)});
  }
  return unread;
}

std::vector<Node*> DeviceSteps::Close(const CallKey& key, const Request& request) {
  std::unique_lock lock(mutex_);
  auto entry = open_.extract({key.function, key.step});
  lock.unlock();
  if (!entry) return {};
  Step& step = entry.mapped();
  std::vector<Node*> unread = CheckExits(step, request);
  if (!step.bad.empty()) saved_.Save(step.held.get(), step.key, step.bad, step.bad_inputs, request);
  return unread;
}

}  // namespace tfndbg
