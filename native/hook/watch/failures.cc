#include "native/hook/watch/failures.h"

#include "absl/strings/str_cat.h"

namespace tfndbg {
namespace {

constexpr size_t kMostFailures = 128;
constexpr size_t kLongestMessage = 2000;

// These two end every epoch, and every pipeline.
bool IsRoutine(const absl::Status& status) {
  return absl::IsOutOfRange(status) || absl::IsCancelled(status);
}

Fields FieldsOf(const absl::Status& status) {
  return Fields()
      .Add("kind", "failure")
      .Add("status", absl::StrCat(status.raw_code()))
      .Add("message", status.message().substr(0, kLongestMessage));
}

}  // namespace

void Failures::NoteKernel(const Call& call, const Node& node, const CallKey& key,
                          bool reads_inputs) {
  if (IsRoutine(call.context->status())) return;
  Failure failure = {key, FieldsOf(call.context->status()), {}, node.deferred};
  if (node.traits.calls_function || node.traits.gets_next) {
    failure.fields.Add("passed_on", "1");
  } else if (reads_inputs && !node.traits.is_xla) {
    FailedInputs inputs = flows_.AfterFailure(call, node, key);
    failure.tensors = std::move(inputs.tensors);
    failure.fields.Add("start", inputs.start)
        .Add("cast", absl::StrCat(inputs.cast))
        .Add("file", files_.OfKernel(call));
    saved_.SaveFailure(call, node, key);
  }
  Add(std::move(failure));
}

void Failures::NoteStage(const FailedStage& stage, CallKey key) {
  if (IsRoutine(stage.status)) return;
  Fields fields = FieldsOf(stage.status);
  fields.Add("stage", stage.op)
      .Add("path", stage.path)
      .Add("elements", absl::StrCat(stage.elements));
  if (const auto file = files_.OfStage(stage)) {
    fields.Add("file", file->name);
    key.node = file->reader.node;
  }
  Add({key, std::move(fields)});
}

void Failures::Add(Failure failure) {
  std::lock_guard lock(mutex_);
  latest_.push_back(std::move(failure));
  if (latest_.size() > kMostFailures) latest_.pop_front();
}

void Failures::Store(Journal& journal, DeferredGraphs& graphs) {
  std::lock_guard lock(mutex_);
  // The latest first, in case there is no room for all.
  for (; !latest_.empty(); latest_.pop_back()) {
    const Failure& failure = latest_.back();
    if (!journal.HasRoom(failure.fields.bytes().size() + 4096, Priority::kFailure)) return;
    journal.AppendCallDetail(failure.key, failure.fields, Priority::kFailure);
    for (const PinnedTensor& tensor : failure.tensors) Pin(journal, tensor, Priority::kFailure);
    if (failure.deferred) failure.deferred->Store(journal, graphs, Priority::kFailure);
  }
}

}  // namespace tfndbg
