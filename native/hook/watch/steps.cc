#include "native/hook/watch/steps.h"

#include <pthread.h>

#include "native/hook/intercept/call_sites.h"
#include "native/hook/watch/active_watches.h"
#include "native/hook/watch/call_keys.h"

namespace tfndbg {
namespace {

struct CalledFunction {
  uint32_t id;
  int64_t calls;
};

// Guarded by WatchesMutex().
auto* called_functions = new std::map<std::string, CalledFunction>;
[[maybe_unused]] const int steps_fork_handler = pthread_atfork(
    nullptr, nullptr, [] { called_functions = new std::map<std::string, CalledFunction>; });

void NameFunction(Watch& watch, const std::string& name, const CalledFunction& function) {
  watch.journal().AppendFields(RecordType::kFunction, function.id, Fields().Add("name", name));
}

CallKey OwnStep() {
  CallKey key = {};
  key.function = CurrentOrigin().function;
  key.step = CurrentOrigin().step;
  return key;
}

}  // namespace

void NameFunctions(Watch& watch) {
  for (const auto& [name, function] : *called_functions) NameFunction(watch, name, function);
}

// Ids stay: a call that began under one watch may still be running under the next.
void RestartStepNumbers() {
  for (auto& [name, function] : *called_functions) function.calls = 0;
}

int64_t EnterStep(const std::string& name, const std::string& graph, const Line* line) {
  if (!AnyWatch() || CurrentOrigin().function) return 0;
  ThreadState& state = OwnThreadState();
  const CallSite* site = CallSiteOfLine(line, graph);
  CurrentOrigin().request = {site, nullptr, &state.news};
  std::lock_guard lock(WatchesMutex());
  const uint32_t next_id = called_functions->size() + 1;
  const auto added = called_functions->try_emplace(name, CalledFunction{next_id, 0});
  CalledFunction& function = added.first->second;
  if (added.second)
    ForEachWatchLocked([&](int, Watch& watch) { NameFunction(watch, name, function); });
  CurrentOrigin().function = function.id;
  CurrentOrigin().step = ++function.calls;
  CallKey key = KeyOf(CurrentOrigin(), state.thread, CoarseNanoseconds());
  key.call = ++state.last_call;
  ForEachWatch(
      state, [&](int, Watch& watch, Watch::Writer& writer) { watch.BeginStep(key, site, writer); });
  return key.step;
}

std::pair<uint32_t, int64_t> CurrentStep() { return {OwnStep().function, OwnStep().step}; }

std::vector<std::string> TakenBatch() {
  std::vector<std::string> batch;
  ForEachWatch(OwnThreadState(), [&](int, Watch& watch, Watch::Writer&) {
    if (batch.empty()) batch = watch.batches().Serialized(OwnStep());
  });
  return batch;
}

void HoldStep(const tf::ImmediateExecutionOperation& function) {
  ForEachWatch(OwnThreadState(), [&](int, Watch& watch, Watch::Writer&) {
    watch.device_steps().Hold(OwnStep(), function);
  });
}

void CheckStep() {
  ForEachWatch(OwnThreadState(), [](int, Watch& watch, Watch::Writer&) {
    watch.CheckStep(OwnStep(), CurrentOrigin().request);
  });
}

void LeaveStep() {
  CheckStep();
  ForEachWatch(OwnThreadState(), [](int, Watch& watch, Watch::Writer& writer) {
    watch.batches().Release(OwnStep());
    InFlightSlots::End(std::exchange(writer.step, nullptr), CoarseNanoseconds());
  });
  Origin& origin = CurrentOrigin();
  origin.step = origin.function = 0;
  origin.request.site = nullptr;
}

}  // namespace tfndbg
