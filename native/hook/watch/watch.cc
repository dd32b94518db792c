#include "native/hook/watch/watch.h"

#include <cstdio>

#include "native/hook/intercept/call_sites.h"
#include "native/hook/watch/guarded_tensors.h"
#include "native/hook/watch/tensors.h"
#include "tensorflow/core/platform/hash.h"

namespace tfndbg {
namespace {

// Of the cap, for the small files that Python writes beside ours.
constexpr size_t kMetadataBytes = 64 << 10;

size_t JournalBytes(size_t max_bytes) { return max_bytes / 4; }

// Returns the count as it was.
uint64_t Count(uint64_t& counter, uint64_t amount = 1) {
  return __atomic_fetch_add(&counter, amount, __ATOMIC_RELAXED);
}

}  // namespace

Watch::Watch(WatchOptions options, uint32_t serial)
    : options_(std::move(options)),
      serial_(serial),
      journal_(options_.folder + "/table.bin", JournalBytes(options_.max_bytes)),
      ring_(options_.folder + "/events.bin",
            options_.max_bytes - JournalBytes(options_.max_bytes) - kMetadataBytes, journal_),
      nodes_(journal_, options_),
      saved_(options_.folder, journal_),
      flows_(journal_, deferred_graphs_, saved_, files_, options_.filters_kernels(),
             [this](const Flow& flow) {
               const CallKey& key = flow.first->key;
               device_steps_.NoteBad(key, {{key.node, Role::kInput, 0, flow.nan}}, false);
             }),
      saved_steps_(options_.folder, journal_, options_.largest_step),
      copies_(journal_) {
  if (!options_.stream_folder.empty()) {
    stepper_ = std::make_shared<Stepper>(options_.stream_folder, journal_);
  }
}

Watch::~Watch() {
  if (stepper_) stepper_->Close();
  flows_.Finish();
  journal_.AnchorClock();
}

int64_t Watch::MarkStep() {
  if (stepper_) stepper_->CountStep();
  return ++marked_step_;
}

Watch::Writer* Watch::NewWriter() {
  std::lock_guard lock(writers_mutex_);
  return &writers_.emplace_back(ring_, journal_);
}

View Watch::Begin(Call& call, const CallKey& key, Writer& writer) {
  Node* node = nodes_.Resolve(call, writer.kernels);
  const int64_t step =
      call.origin.function ? call.origin.step : marked_step_.load(std::memory_order_relaxed);
  View view = {node, nullptr, step, serial_};
  if (options_.guard && node->on_cpu) CheckBeforeKernel(call);
  view.in_flight = writer.in_flight.BeginKernel(call, *node, Locate(key, view));
  // With a condition on values, any kernel may stop. Copying the inputs of all would be too slow.
  const bool keeps_inputs = node->keeps_inputs || (stepper_ && stepper_->WantsAnyCall() &&
                                                   stepper_->WantsKernel(call, *node));
  for (int slot = 0; keeps_inputs && call.snapshots && slot < SlotCount(call, *node, Role::kInput);
       ++slot) {
    const KernelTensor input(call, *node, Role::kInput, slot, When::kBeforeKernel);
    if (input.exists() && input.unread() == kRead) {
      call.snapshots->Take(slot, input.bytes(), true);
    }
  }
  const Detail detail =
      options_.selective ? selections_.Of(call, *node, writer.selection) : Detail::kHealth;
  view.sends_values = stepper_ && (node->sends_values || detail == Detail::kValues);
  view.recorded = node->selected && detail != Detail::kNothing &&
                  (options_.every == 1 || step % options_.every == 0);
  if (!view.recorded) {
    Count(node->record->filtered_calls);
    return view;
  }
  const uint64_t earlier_calls = Count(node->record->calls);
  const bool first = earlier_calls == 0;
  if (!node->listed) Count(journal_.header().unlisted_calls);
  if (first && node->keeps_inputs) saved_.SaveKept(call, *node, key);
  if (options_.level == Level::kRecord) return view;
  if (node->traits.is_xla && node->on_cpu) {
    if (auto held = saved_steps_.BeforeCompiled(call, *node); !call.held) call.held = held;
  }
  view.unread = !node->on_cpu && !ReadsDeviceNow(call, view, first, writer);
  if (view.unread) return view;
  view.suspect = flows_.Before(call, *node, first);
  if (node->traits.reads_variables) {
    view.suspect |= shortcuts_.VariablesNeedScan(call, *node, earlier_calls);
  }
  if (view.suspect && !node->transfer.empty()) flows_.NoteSent(call, *node);
  view.uses_flags = !view.suspect && !KeepsAll(view) && flows_.knows_every_bad_buffer() &&
                    shortcuts_.WantsFlags(call, *node, earlier_calls);
  return view;
}

void Watch::BeginStep(CallKey key, const CallSite* site, Writer& writer) {
  {
    std::lock_guard lock(writers_mutex_);
    const auto [caller, added] = callers_.try_emplace(site, callers_.size() + 1);
    key.node = caller->second;
    if (added) {
      Fields fields;
      AddCallSite(fields, site);
      journal_.AppendFields(RecordType::kCaller, key.node, fields);
    }
  }
  if (stepper_) stepper_->CountStep();
  // A filter may leave out the kernels through which a step's values leave.
  if (options_.level != Level::kRecord && !options_.filters_kernels()) device_steps_.Open(key);
  writer.step = writer.in_flight.BeginStep(key);
}

bool Watch::End(const Call& call, const View& view, CallKey key, int64_t end_ns, Writer& writer) {
  if (options_.guard && view.node->on_cpu) {
    CheckAfterKernel(call, *view.node);
    if (const uint64_t count = UnguardedTensors()) journal_.header().unguarded_tensors = count;
  }
  InFlightSlots::End(view.in_flight, end_ns);
  if (view.node->ends_iteration && view.node->on_cpu)
    WatchLoop(call, *view.node, Locate(key, view), journal_);
  if (!view.recorded) return false;
  NodeRecord& totals = *view.node->record;
  key = Locate(key, view);
  const auto status = call.context->status().code();
  Count(totals.total_ns, end_ns - key.time_ns);
  writer.calls.Write(CallRecord{0, key, end_ns - key.time_ns, static_cast<uint32_t>(status)});
  key.time_ns = end_ns;
  const Traits& traits = view.node->traits;
  const bool failed = status != absl::StatusCode::kOk;
  if (traits.uses_resources || (failed && traits.writes_variables))
    shortcuts_.NoteUnscannedUse(call);
  if (failed) {
    Count(totals.failed_calls);
    if (view.pending) pending_.Drop(view.pending);
    // A device that has failed may never finish a copy.
    failures_.NoteKernel(call, *view.node, key,
                         view.node->on_cpu && options_.level != Level::kRecord);
    return false;
  }
  copies_.After(call, *view.node);
  if (view.node->is_transfer && view.node->received_from) flows_.NoteReceived(call, *view.node);
  if (traits.gets_next || traits.indices_slot >= 0) {
    device_steps_.NoteResourceUse(call, *view.node, key);
  }
  if (traits.gets_next) batches_.Hold(call, *view.node, key);
  if (traits.reads_file) files_.Note(call, *view.node, key);
  if (traits.compiles_cluster && view.node->on_cpu) saved_steps_.AfterCompiling(call, *view.node);
  if (view.unread) EndUnread(call, view, key, writer);
  const bool met =
      options_.level != Level::kRecord && !view.unread && Inspect(call, view, key, writer);
  return stepper_ && (met || stepper_->WantsAnyCall() || stepper_->IsNew(*view.node)) &&
         stepper_->WantsKernel(call, *view.node);
}

bool Watch::Inspect(const Call& call, const View& view, const CallKey& key, Writer& writer) {
  const Node& node = *view.node;
  const Kind kind = node.traits.kind;
  if (kind == Kind::kResult) {
    // A constant can be returned without any kernel having seen it.
    if (!node.eager && !call.nested && !KernelTensor(call, node, Role::kInput, 0).LooksFinite()) {
      flows_.AfterInputsOnly(call, node, key);
    }
    return false;
  }
  const bool raised_none = view.uses_flags && call.flags == FlagState::kClear;
  const bool stays_finite = kind == Kind::kPasses ||
                            (node.traits.bounded && node.InputsAreScanned()) ||
                            (raised_none && !options_.tries_flags);
  if (stays_finite && !KeepsAll(view) && !view.suspect) return false;

  std::vector<BadOutput> bad;
  bool met = false;
  for (const Role role : {Role::kOutput, Role::kVariable}) {
    for (int slot = 0; slot < SlotCount(call, node, role); ++slot) {
      KernelTensor result(call, node, role, slot);
      // XLA gives a variable that it writes a new buffer, as long as the old one is held.
      const bool unchanged = role == Role::kVariable && result.exists() && call.held &&
                             !node.traits.runs_cluster && call.held->Holds(slot, result.tensor());
      if (!unchanged) met |= InspectOutput(call, result, view, key, writer, bad);
    }
  }
  if (!node.listed &&
      (node.traits.is_xla || node.record->unread & (kAcceleratorMemory | kUnknownDtype))) {
    Count(journal_.header().unlisted_unread_calls);
  }
  if (view.suspect) flows_.NoteUse(call, node);
  if (!bad.empty()) {
    Count(node.record->nonfinite_calls);
    if (options_.tries_flags && view.uses_flags && call.flags != FlagState::kUnknown) {
      journal_.Note((raised_none ? "missed " : "raised ") + FlagsKey(*call.kernel));
    }
    const Provenance provenance = flows_.After(call, *view.node, key, bad);
    if (node.traits.is_xla && (provenance.born_here || !provenance.born_earlier)) {
      SaveCompiled(call, node, key, bad, provenance.bad_inputs);
    }
  } else if (view.suspect) {
    flows_.AfterInputsOnly(call, node, key);
  }
  return met;
}

void Watch::SaveCompiled(const Call& call, const Node& node, const CallKey& key,
                         const std::vector<BadOutput>& outputs, bool bad_inputs) {
  std::vector<BadExit> exits;
  for (const auto& [buffer, record, first_bad] : outputs) {
    exits.push_back({node.id, record.role, record.slot, HasNan(record.health)});
  }
  node.deferred->Store(journal_, deferred_graphs_, Priority::kFailure);
  if (node.on_cpu) {
    saved_steps_.Save(call.held.get(), key, exits, bad_inputs, call.request);
  } else {
    device_steps_.NoteBad(key, exits, bad_inputs);
  }
}

bool Watch::KeepsAll(const View& view) const {
  return options_.level == Level::kFull || view.sends_values ||
         (stepper_ && stepper_->WantsHealth());
}

bool Watch::InspectOutput(const Call& call, KernelTensor& output, const View& view,
                          const CallKey& key, Writer& writer, std::vector<BadOutput>& bad) {
  if (!output.exists()) return false;
  output.OpenVariant();
  const Node& node = *view.node;
  if (output.unread() & ~__atomic_load_n(&node.record->unread, __ATOMIC_RELAXED)) {
    __atomic_fetch_or(&node.record->unread, output.unread(), __ATOMIC_RELAXED);
  }
  const bool unwritten = output.unread() == kUninitialized;
  if (unwritten) flows_.NoteUnwritten(output, key);
  // A variable's health is kept when it is read.
  const bool keeps_all = KeepsAll(view) && output.role() == Role::kOutput;
  if (!keeps_all && (unwritten || output.LooksFinite())) {
    return stepper_ && stepper_->WantsHealth() && stepper_->WantsTensor(output.Describe(key));
  }
  const TensorRecord record = shortcuts_.Describe(call, node, output, key);
  writer.tensors.Write(record);
  if (view.sends_values && output.has_contents() && output.role() == Role::kOutput)
    stepper_->spool().Add(output, record);
  if (options_.hash && output.has_contents() && record.unread == kRead) {
    const auto bytes = output.bytes();
    writer.digests.Write(DigestRecord{0, key, record.slot, static_cast<uint32_t>(record.role),
                                      tf::Hash64(bytes.data(), bytes.size())});
  }
  if (IsBad(record.health)) bad.push_back({output.buffer(), record, output.FirstNonFinite()});
  return stepper_ && stepper_->WantsTensor(record);
}

CallKey Watch::Locate(CallKey key, const View& view) const {
  if (view.watch_serial == serial_) {
    key.node = view.node->id;
    key.step = view.step;
  }
  return key;
}

void Watch::Fail(const char* reason) {
  if (failed_.exchange(true)) return;
  std::fprintf(stderr, "tfndbg: the watch has stopped (%s); the program runs on\n", reason);
  try {
    journal_.Note(std::string("everything after the watch failed: ") + reason);
  } catch (const std::bad_alloc&) {
  }
}

}  // namespace tfndbg
