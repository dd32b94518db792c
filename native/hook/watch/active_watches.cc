#include "native/hook/watch/active_watches.h"

#include <pthread.h>

#include <stdexcept>

#include "native/hook/crash/handler.h"
#include "native/hook/intercept/debugger.h"
#include "native/hook/intercept/logs.h"
#include "native/hook/watch/guarded_tensors.h"
#include "native/hook/watch/steps.h"

namespace tfndbg {

std::atomic<Watch*> watches[kMaxWatches];

namespace {

std::mutex* watches_mutex = new std::mutex;
uint32_t last_serial = 0;
std::atomic<int> watch_count = 0;

// A forked child must not write to its parent's files, and inherits locks that nobody will release.
// It abandons the watches; Python then starts new ones.
[[maybe_unused]] const int watches_fork_handler = pthread_atfork(nullptr, nullptr, [] {
  watches_mutex = new std::mutex;
  for (auto& watch : watches) watch = nullptr;
  watch_count = 0;
});

Fields DetailFields(const std::string& kind, const std::string& json) {
  return Fields().Add("kind", kind).Add("json", json);
}

Watch& WatchAt(int handle) {
  Watch* watch = handle >= 0 && handle < kMaxWatches ? watches[handle].load() : nullptr;
  if (!watch) throw std::invalid_argument("no such watch");
  return *watch;
}

}  // namespace

std::mutex& WatchesMutex() { return *watches_mutex; }

bool AnyWatchInProcess() { return watch_count.load(std::memory_order_relaxed) > 0; }

bool AnyWatch() { return AnyWatchInProcess() && !ThreadIsMuted(); }

int StartWatch(WatchOptions options) {
  OwnThreadState();  // for its signal stack
  std::lock_guard lock(WatchesMutex());
  CatchCrashes();
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    if (watches[slot]) continue;
    auto watch = std::make_unique<Watch>(std::move(options), ++last_serial);
    if (watch->options().guard) SetGuarding(true);
    NameFunctions(*watch);
    watches[slot] = watch.release();
    if (++watch_count == 1) StartListeningToLogs();
    FollowThreadPools();
    tfndbg_watch_started();
    return slot;
  }
  throw std::length_error("at most " + std::to_string(kMaxWatches) + " watches can run at once");
}

void StopWatch(int handle) {
  std::lock_guard lock(WatchesMutex());
  std::unique_ptr<Watch> watch(&WatchAt(handle));
  // Twice: a handler that has begun needs to find the watch, and one that begins between the two
  // may have found it.
  WaitForCrashHandlers();
  watches[handle] = nullptr;
  WaitForCrashHandlers();
  WaitForBusyThreads();
  watch->CheckFiles();
  bool guarded = false;
  ForEachWatchLocked([&](int, Watch& other) { guarded |= other.options().guard; });
  SetGuarding(guarded);
  if (--watch_count > 0) return;
  StopListeningToLogs();
  RestartStepNumbers();
}

int64_t MarkStep(int handle) {
  std::lock_guard lock(WatchesMutex());
  return WatchAt(handle).MarkStep();
}

void Choose(int handle, uint32_t thread, const Choice& choice) {
  std::lock_guard lock(WatchesMutex());
  WatchAt(handle).selections().Choose(thread, choice);
}

bool RecordDetail(int handle, const std::string& kind, const std::string& json) {
  const bool bulky = kind == "graph" || kind == "source";
  std::lock_guard lock(WatchesMutex());
  return WatchAt(handle).journal().AppendFields(RecordType::kDetail, 0, DetailFields(kind, json),
                                                bulky ? Priority::kBulk : Priority::kNormal);
}

void StoreFailures(int handle) {
  std::lock_guard lock(WatchesMutex());
  Watch& watch = WatchAt(handle);
  watch.failures().Store(watch.journal(), watch.deferred_graphs());
}

bool ReserveRoom(int handle, size_t bytes) {
  std::lock_guard lock(WatchesMutex());
  Journal& journal = WatchAt(handle).journal();
  // The other half is for a crash.
  if (bytes > journal.spare_bytes() / 2) return false;
  journal.Spend(bytes);
  return true;
}

std::shared_ptr<void> DeferGraphs(int handle, std::vector<std::string> names,
                                  const std::vector<std::string>& descriptions) {
  const auto graph = std::make_shared<DeferredGraph>(DeferredGraph{std::move(names)});
  for (const std::string& json : descriptions)
    graph->details.push_back(DetailFields("graph", json));
  std::lock_guard lock(WatchesMutex());
  WatchAt(handle).deferred_graphs().Add(graph);
  return graph;
}

}  // namespace tfndbg
