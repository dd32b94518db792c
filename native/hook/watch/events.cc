// Hands each kernel call, probe, log message and copy to every watch.
#include "native/hook/crash/native_stack.h"
#include "native/hook/intercept/call_sites.h"
#include "native/hook/intercept/debugger.h"
#include "native/hook/intercept/logs.h"
#include "native/hook/watch/active_watches.h"
#include "native/hook/watch/call_keys.h"

namespace tfndbg {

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
    if (origin.views[slot].uses_flags) origin.shards = &state.shards;
    origin.nested = !origin.views[slot].node->traits.in_pipeline;
  });
  // A tf.data pipeline's threads outlive this request, so their news goes to any thread.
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
    if (view.watch_serial != watch.serial()) return;
    // XLA compiles on a cluster's first call.
    if (view.node->traits.is_xla && view.node->record->calls == 1) PrepareUnwinder();
    if (!watch.End(call, view, key, end_ns, writer)) return;
    stepper = watch.stepper();
    node = view.node;
    stop = watch.Locate(key, view);
  });
  // Outside ForEachWatch: a thread that pauses while it is busy would block StopWatch.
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
  // A long message is split. A piece and its other fields must fit the ring's smallest block.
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

void FollowCopy(const TensorCopy& copy) {
  ForEachWatch(OwnThreadState(),
               [&](int, Watch& watch, Watch::Writer& writer) { watch.NoteCopy(copy, writer); });
}

void RecordFailedStage(const FailedStage& stage) {
  ThreadState& state = OwnThreadState();
  const CallKey key = KeyOf({}, state.thread, MonotonicNanoseconds());
  ForEachWatch(state,
               [&](int, Watch& watch, Watch::Writer&) { watch.failures().NoteStage(stage, key); });
}

void SettleDevices() {
  ForEachWatch(OwnThreadState(),
               [](int, Watch& watch, Watch::Writer& writer) { watch.SettleDevices(writer); });
}

bool MayBeBad(const tf::Tensor& tensor) {
  bool listed = false;
  ForEachWatch(OwnThreadState(), [&](int, Watch& watch, Watch::Writer&) {
    listed |= watch.flows().MayBeBad(BufferOf(tensor));
  });
  return listed;
}

bool AnyBadBuffer() {
  SettleDevices();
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

}  // namespace tfndbg
