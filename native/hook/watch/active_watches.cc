// The process's watches, and how kernel threads reach them while Python starts and stops them.
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

#include "native/hook/crash/handler.h"
#include "native/hook/intercept/call_sites.h"
#include "native/hook/intercept/debugger.h"
#include "native/hook/intercept/logs.h"
#include "native/hook/watch/watch.h"

namespace tfndbg {
namespace {

// A thread's state. Lanes are never freed: a new thread takes over that of one that has ended.
struct alignas(64) ThreadState {
  // Set while the thread uses a watch, and never while a kernel runs, since one can block for ever.
  std::atomic<bool> busy = false;
  std::atomic<bool> news = false;
  bool taken = true;
  uint32_t thread = 0;
  uint64_t last_call = 0;
  struct {
    uint32_t watch_serial;
    Watch::Writer* writer;
  } writers[kMaxWatches] = {};
};

struct Function {
  uint32_t id;
  int64_t calls;
};

struct Shared {
  std::mutex mutex;
  std::list<ThreadState> threads;
  std::map<std::string, Function> functions;
  bool told_of_profiler = false;
};

Shared* shared = new Shared;
uint32_t last_serial = 0;
std::atomic<Watch*> watches[kMaxWatches];
std::atomic<int> watch_count = 0;
std::atomic<bool> anybodys_news = false;
thread_local ThreadState* own_state = nullptr;
thread_local bool thread_muted = false;

const pthread_key_t thread_exit_key = [] {
  pthread_key_t key;
  pthread_key_create(&key, [](void* state) {
    std::lock_guard lock(shared->mutex);
    static_cast<ThreadState*>(state)->taken = false;
    own_state = nullptr;
    TakeBackSignalStack();
  });
  return key;
}();

// A forked child must not write to its parent's files, and inherits locks that nobody will release.
// It abandons everything; Python then starts watches of its own.
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  shared = new Shared;
  for (auto& watch : watches) watch = nullptr;
  watch_count = 0;
  own_state = nullptr;
  CurrentOrigin() = {};
  pthread_setspecific(thread_exit_key, nullptr);
});

ThreadState& TakeThreadState() {
  constexpr int kCallBits = 44;
  std::lock_guard lock(shared->mutex);
  auto& threads = shared->threads;
  auto state =
      std::find_if(threads.begin(), threads.end(), [](auto& state) { return !state.taken; });
  if (state == threads.end()) {
    state = threads.emplace(threads.end());
    state->last_call = threads.size() << kCallBits;
  }
  state->taken = true;
  state->thread = syscall(SYS_gettid);
  GiveThreadASignalStack();
  own_state = &*state;
  pthread_setspecific(thread_exit_key, own_state);
  return *state;
}

ThreadState& OwnThreadState() { return own_state ? *own_state : TakeThreadState(); }

// StopWatch clears the slot and then waits for `busy` to fall, so a watch seen here stays alive.
template <typename Visit>
void ForEachWatch(ThreadState& state, Visit visit) {
  // TensorFlow may log while a watch is calling it.
  const bool was_busy = state.busy.exchange(true);
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    Watch* watch = watches[slot].load();
    if (!watch || watch->failed()) continue;
    try {
      auto& own = state.writers[slot];
      if (own.watch_serial != watch->serial()) own = {watch->serial(), watch->NewWriter()};
      visit(slot, *watch, *own.writer);
    } catch (const std::exception& error) {
      watch->Fail(error.what());
    }
  }
  state.busy.store(was_busy, std::memory_order_release);
}

uint32_t AskerOf(const Request& request) {
  if (!request.news) return 0;
  return reinterpret_cast<ThreadState*>(reinterpret_cast<char*>(request.news) -
                                        offsetof(ThreadState, news))
      ->thread;
}

CallKey KeyOf(const Origin& origin, uint32_t thread, int64_t time_ns) {
  return {origin.call_id, time_ns, origin.step, origin.function, 0, thread, 0};
}

uint32_t IterationOf(const Call& call) {
  return std::max<int64_t>(call.context->frame_iter().iter_id, 0);
}

// Good to a few milliseconds, which is enough to say how long something has been pending.
int64_t CoarseNanoseconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

Fields DetailFields(const std::string& kind, const std::string& json) {
  return Fields().Add("kind", kind).Add("json", json);
}

void NameFunction(Watch& watch, const std::string& name, const Function& function) {
  watch.journal().AppendFields(RecordType::kFunction, function.id, Fields().Add("name", name));
}

// The caller holds the mutex.
template <typename Visit>
void ForEachWatchLocked(Visit visit) {
  for (auto& slot : watches) {
    if (Watch* watch = slot) visit(*watch);
  }
}

Watch& WatchAt(int handle) {
  Watch* watch = handle >= 0 && handle < kMaxWatches ? watches[handle].load() : nullptr;
  if (!watch) throw std::invalid_argument("no such watch");
  return *watch;
}

}  // namespace

bool AnyWatch() { return watch_count.load(std::memory_order_relaxed) > 0 && !thread_muted; }

bool Mute(bool muted) { return std::exchange(thread_muted, muted); }

std::atomic<bool>* OwnNews() { return &OwnThreadState().news; }

bool HasNews() {
  return OwnNews()->load(std::memory_order_relaxed) ||
         anybodys_news.load(std::memory_order_relaxed);
}

bool TakeNews() { return int{OwnNews()->exchange(false)} | int{anybodys_news.exchange(false)}; }

void PostNews(const Request& request) { (request.news ? *request.news : anybodys_news) = true; }

void BeginCall(Call& call) {
  WaitWhileStopped();
  ThreadState& state = OwnThreadState();
  const Origin& caller = CurrentOrigin();
  call.nested = caller.nested;
  call.request = caller.request;
  call.run = caller.run;
  call.asker = AskerOf(caller.request);
  Origin& origin = call.origin;
  origin.function = caller.function;
  origin.step = caller.step;
  origin.call_id = ++state.last_call;
  origin.call = &call;
  CallKey key = KeyOf(origin, state.thread, CoarseNanoseconds());
  key.iteration = IterationOf(call);
  ForEachWatch(state, [&](int slot, Watch& watch, Watch::Writer& writer) {
    origin.views[slot] = watch.Begin(call, key, writer);
    origin.nested = !origin.views[slot].node->traits.in_pipeline;
  });
  // A pipeline's threads work for whoever reads from it next.
  if (origin.nested) origin.request.news = caller.request.news;
  StopIfNodeIsWanted(call);
  call.start_ns = MonotonicNanoseconds();
}

void EndCall(const Call& call) {
  const int64_t end_ns = MonotonicNanoseconds();
  ThreadState& state = OwnThreadState();
  CallKey key = KeyOf(call.origin, state.thread, call.start_ns);
  key.iteration = IterationOf(call);
  std::shared_ptr<Stepper> stepper;
  const Node* node = nullptr;
  CallKey stop;
  ForEachWatch(state, [&](int slot, Watch& watch, Watch::Writer& writer) {
    const View& view = call.origin.views[slot];
    if (view.watch_serial != watch.serial() || !watch.End(call, view, key, end_ns, writer)) return;
    stepper = watch.stepper();
    node = view.node;
    stop = watch.Locate(key, view);
  });
  // Not while the state is busy, or the watch could not end.
  if (stepper) stepper->StopIfConditionMet(call, *node, stop);
}

std::string RecordProbe(const std::string& place, const std::string& text) {
  const Origin& origin = CurrentOrigin();
  ThreadState& state = OwnThreadState();
  std::string context;
  ForEachWatch(state, [&](int slot, Watch& watch, Watch::Writer& writer) {
    const View& view = origin.views[slot];
    const CallKey key = watch.Locate(KeyOf(origin, state.thread, MonotonicNanoseconds()), view);
    writer.probes.Write(ProbeRecord{0, key, sizeof(ProbeRecord)},
                        Fields().Add("place", place).Add("text", text).bytes());
    if (!key.node) return;
    context = " " + view.node->name + (key.step ? " step " + std::to_string(key.step) : "");
  });
  return context;
}

void RecordLog(int severity, std::string_view file, int line, std::string_view text) {
  // With the other fields, a piece must fit the smallest block.
  constexpr size_t kPieceBytes = 2000, kMostPieces = 512, kLongestSource = 1500;
  if (!AnyWatch()) return;
  const Origin& origin = CurrentOrigin();
  ThreadState& state = OwnThreadState();
  const int64_t now = MonotonicNanoseconds();
  Fields source;
  AddCallSite(source.Add("file", file).Add("line", std::to_string(line)), origin.request.site);
  if (source.bytes().size() > kLongestSource) source = {};
  ForEachWatch(state, [&](int slot, Watch& watch, Watch::Writer& writer) {
    const CallKey key = watch.Locate(KeyOf(origin, state.thread, now), origin.views[slot]);
    for (uint16_t piece = 0; piece < kMostPieces && piece * kPieceBytes <= text.size(); ++piece) {
      Fields fields = piece ? Fields() : source;
      writer.logs.Write(
          LogRecord{0, key, sizeof(LogRecord), static_cast<uint16_t>(severity), piece},
          fields.Add("text", text.substr(piece * kPieceBytes, kPieceBytes)).bytes());
    }
    if (watch.options().logs_are_news) PostNews(origin.request);
  });
}

void RecordCopy(const Line* line, const std::string& from, const std::string& to, uint64_t bytes) {
  if (!AnyWatch()) return;
  const CallSite* site = CallSiteOfLine(line, "");
  ForEachWatch(OwnThreadState(), [&](int, Watch& watch, Watch::Writer&) {
    watch.copies().Add(0, site, from, to, bytes);
  });
}

bool AnyBadBuffer() {
  bool any = false;
  ForEachWatch(OwnThreadState(),
               [&](int, Watch& watch, Watch::Writer&) { any |= watch.flows().any(); });
  return any && !CurrentOrigin().nested;
}

void HandOver(const void* address, const Health& health, Handover how) {
  ForEachWatch(OwnThreadState(), [&](int, Watch& watch, Watch::Writer&) {
    watch.flows().HandOver({nullptr, nullptr, OwnNews()}, {address, health.count}, health, how);
  });
}

// A dying thread takes no state, which would allocate.
void RecordInterruption() {
  const Origin& origin = CurrentOrigin();
  const Call* call = origin.call;
  const bool running = call && call->origin.call == call && call->origin.call_id == origin.call_id;
  CallKey key = KeyOf(origin, syscall(SYS_gettid), MonotonicNanoseconds());
  if (running) key.iteration = IterationOf(*call);
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    Watch* watch = watches[slot];
    if (watch) watch->Interrupt(running ? call : nullptr, origin.views[slot], key);
  }
}

void RecordCrash(CrashRecord record, std::string_view fields) {
  const Origin& origin = CurrentOrigin();
  record.key = KeyOf(origin, record.key.thread, MonotonicNanoseconds());
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    if (Watch* watch = watches[slot]) watch->Crash(origin.views[slot], record, fields);
  }
  RecordInterruption();
}

int StartWatch(WatchOptions options) {
  OwnThreadState();  // anything that is logged below needs one, and taking it needs the mutex
  std::lock_guard lock(shared->mutex);
  for (int slot = 0; slot < kMaxWatches; ++slot) {
    if (watches[slot]) continue;
    auto* watch = new Watch(std::move(options), ++last_serial);
    for (const auto& [name, function] : shared->functions) NameFunction(*watch, name, function);
    watches[slot] = watch;
    if (++watch_count == 1) StartListeningToLogs();
    FollowThreadPools();
    CatchCrashes();
    tfndbg_watch_started();
    return slot;
  }
  throw std::length_error("at most " + std::to_string(kMaxWatches) + " watches can run at once");
}

void StopWatch(int handle) {
  std::lock_guard lock(shared->mutex);
  std::unique_ptr<Watch> watch(&WatchAt(handle));
  watches[handle] = nullptr;
  for (const ThreadState& state : shared->threads) {
    while (state.busy) std::this_thread::yield();
  }
  if (--watch_count > 0) return;
  StopFollowingThreadPools();
  StopListeningToLogs();
  // Ids stay: a call that began under this watch may still be running under the next.
  for (auto& [name, function] : shared->functions) function.calls = 0;
  shared->told_of_profiler = false;
}

int64_t MarkStep(int handle) {
  std::lock_guard lock(shared->mutex);
  return WatchAt(handle).MarkStep();
}

void Choose(int handle, uint32_t thread, const Choice& choice) {
  std::lock_guard lock(shared->mutex);
  WatchAt(handle).selections().Choose(thread, choice);
}

bool RecordDetail(int handle, const std::string& kind, const std::string& json) {
  const bool bulky = kind == "graph" || kind == "source";
  std::lock_guard lock(shared->mutex);
  return WatchAt(handle).journal().AppendFields(RecordType::kDetail, 0, DetailFields(kind, json),
                                                bulky ? Priority::kBulk : Priority::kNormal);
}

std::shared_ptr<void> DeferGraphs(int handle, std::vector<std::string> names,
                                  const std::vector<std::string>& descriptions) {
  const auto graph = std::make_shared<DeferredGraph>(DeferredGraph{std::move(names)});
  for (const std::string& json : descriptions) graph->details.push_back(DetailFields("graph", json));
  std::lock_guard lock(shared->mutex);
  WatchAt(handle).deferred_graphs().Add(graph);
  return graph;
}

bool EnterStep(const std::string& name, const std::string& graph, const Line* line) {
  if (!AnyWatch() || CurrentOrigin().function) return false;
  ThreadState& state = OwnThreadState();
  const CallSite* site = CallSiteOfLine(line, graph);
  CurrentOrigin().request = {site, nullptr, &state.news};
  std::lock_guard lock(shared->mutex);
  const uint32_t next_id = shared->functions.size() + 1;
  const auto added = shared->functions.try_emplace(name, Function{next_id, 0});
  Function& function = added.first->second;
  if (added.second) ForEachWatchLocked([&](Watch& watch) { NameFunction(watch, name, function); });
  if (!FollowThreadPools() && !std::exchange(shared->told_of_profiler, true)) {
    ForEachWatchLocked([](Watch& watch) {
      watch.journal().Note("step numbers on pool threads while TensorFlow's profiler ran");
    });
  }
  CurrentOrigin().function = function.id;
  CurrentOrigin().step = ++function.calls;
  CallKey key = KeyOf(CurrentOrigin(), state.thread, CoarseNanoseconds());
  key.call = ++state.last_call;
  ForEachWatch(
      state, [&](int, Watch& watch, Watch::Writer& writer) { watch.BeginStep(key, site, writer); });
  return true;
}

void LeaveStep() {
  ForEachWatch(OwnThreadState(), [](int, Watch&, Watch::Writer& writer) {
    InFlightSlots::End(std::exchange(writer.step, nullptr), CoarseNanoseconds());
  });
  Origin& origin = CurrentOrigin();
  origin.step = origin.function = 0;
  origin.request.site = nullptr;
}

}  // namespace tfndbg
