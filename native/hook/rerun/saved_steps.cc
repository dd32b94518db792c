#include "native/hook/rerun/saved_steps.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {
namespace {

// Steps past the first limit are only listed, so that the report knows that they were not rerun.
constexpr int kMostSaves = 4, kMostListed = 64;
// A cluster whose run was cancelled leaves its entry behind.
constexpr size_t kMostCompiled = 256;

std::string ClusterKey(const KernelTensor& tensor) {
  const bool is_key = tensor.Holds(tf::DT_STRING) && tensor.shape().dims() == 0;
  return is_key ? std::string(*tensor.values<tf::tstring>()) : "";
}

}  // namespace

std::shared_ptr<HeldStep> SavedSteps::NewStep(const tf::NodeDef& node,
                                              const tf::FunctionLibraryDefinition& library) const {
  if (!limit_ || saves_.load(std::memory_order_relaxed) >= kMostSaves) return nullptr;
  return std::make_shared<HeldStep>(node, library, limit_);
}

std::shared_ptr<HeldStep> SavedSteps::Hold(const Call& call, const Node& node) const {
  const tf::FunctionLibraryRuntime* runtime = call.context->function_library();
  if (!runtime) return nullptr;
  auto step = NewStep(call.kernel->def(), *runtime->GetFunctionLibraryDefinition());
  for (int slot = 0; step && slot < SlotCount(call, node, Role::kInput); ++slot) {
    const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (input.exists()) step->AddInput(slot, {input.tensor()});
  }
  return step;
}

std::shared_ptr<HeldStep> SavedSteps::BeforeCompiled(const Call& call, const Node& node) {
  if (!node.traits.runs_cluster) return Hold(call, node);
  const int last = SlotCount(call, node, Role::kInput) - 1;
  const std::string key =
      ClusterKey(KernelTensor(call, node, Role::kInput, last, When::kBeforeKernel));
  std::lock_guard lock(mutex_);
  auto entry = compiled_.extract(key);
  return entry ? std::move(entry.mapped()) : nullptr;
}

// Only this kernel has the function and its constant arguments. It writes no variable.
void SavedSteps::AfterCompiling(const Call& call, const Node& node) {
  const std::string key = ClusterKey(KernelTensor(call, node, Role::kOutput, 0));
  std::shared_ptr<HeldStep> step = key.empty() ? nullptr : Hold(call, node);
  if (!step) return;
  std::lock_guard lock(mutex_);
  if (compiled_.size() >= kMostCompiled) compiled_.clear();
  compiled_[key] = std::move(step);
}

// Returns the step's state.
const char* SavedSteps::Write(const HeldStep* step, const CallKey& key) {
  if (!step) return saves_ > kMostSaves ? "too many" : "not written";
  if (step->abandoned()) return step->abandoned();
  if ((saved_bytes_ += step->bytes()) > limit_) return "too large";
  if (!step->Write(absl::StrCat(folder_, "/call-", key.call))) return "not written";
  // A step that the size cap has no room for is kept only until it has been rerun.
  if (step->bytes() > journal_.spare_bytes() / 2) return "temporary";
  journal_.Spend(step->bytes());
  return "kept";
}

void SavedSteps::Save(const HeldStep* step, const CallKey& key, const std::vector<BadExit>& exits,
                      bool bad_inputs, const Request& request) {
  std::lock_guard lock(mutex_);
  const size_t known = seen_.size();
  seen_.insert(exits.begin(), exits.end());
  if (!limit_ || seen_.size() == known || ++saves_ > kMostListed) return;

  std::set<uint32_t> nodes;
  bool nan = false;
  for (const BadExit& exit : exits) {
    nodes.insert(exit.node);
    nan |= exit.nan;
  }
  const std::string json = absl::StrFormat(
      R"({"call": %d, "nodes": [%s], "function": %d, "step": %d, "bytes": %d, "state": "%s", )"
      R"("nan": %v, "bad_inputs": %v})",
      key.call, absl::StrJoin(nodes, ", "), key.function, key.step, step ? step->bytes() : 0,
      Write(step, key), nan, bad_inputs);
  journal_.AppendFields(RecordType::kDetail, 0, Fields().Add("kind", "step").Add("json", json),
                        Priority::kFailure);
  PostNews(request);
}

}  // namespace tfndbg
