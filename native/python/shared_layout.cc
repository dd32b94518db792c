#include "native/python/shared_layout.h"

#include <cstddef>

#include "native/hook/hook.h"
#include "native/hook/stepping/control.h"

namespace tfndbg {

// clang-format off
#define WHOLE {"", {0, sizeof(Struct)}}
#define FIELD(name) {#name, {offsetof(Struct, name), sizeof(Struct::name)}}
#define CONSTANT(name) {#name, static_cast<int64_t>(name)}
// clang-format on

std::map<std::string, FieldExtents> SharedStructs() {
  std::map<std::string, FieldExtents> structs;
  {
    using Struct = JournalHeader;
    structs["JournalHeader"] = {WHOLE,
                                FIELD(magic),
                                FIELD(data_offset),
                                FIELD(refused),
                                FIELD(unlisted_calls),
                                FIELD(unlisted_unread_calls),
                                FIELD(lost_flows),
                                FIELD(unsettled_calls),
                                FIELD(unguarded_tensors),
                                FIELD(spare)};
  }
  {
    using Struct = RingHeader;
    structs["RingHeader"] = {
        WHOLE,          FIELD(magic), FIELD(data_offset), FIELD(block_bytes), FIELD(block_count),
        FIELD(dropped), FIELD(spare)};
  }
  {
    using Struct = BlockEntry;
    structs["BlockEntry"] = {WHOLE, FIELD(sequence), FIELD(type), FIELD(spare)};
  }
  {
    using Struct = NodeRecord;
    structs["NodeRecord"] = {
        WHOLE,           FIELD(commit),         FIELD(fields_offset), FIELD(id),
        FIELD(calls),    FIELD(filtered_calls), FIELD(failed_calls),  FIELD(nonfinite_calls),
        FIELD(total_ns), FIELD(unread)};
  }
  {
    using Struct = FieldsRecord;
    structs["FieldsRecord"] = {WHOLE, FIELD(commit), FIELD(fields_offset), FIELD(id)};
  }
  {
    using Struct = ClockRecord;
    structs["ClockRecord"] = {WHOLE, FIELD(commit), FIELD(monotonic_ns), FIELD(realtime_ns)};
  }
  {
    using Struct = CallKey;
    structs["CallKey"] = {WHOLE,           FIELD(call), FIELD(time_ns), FIELD(step),
                          FIELD(function), FIELD(node), FIELD(thread),  FIELD(iteration)};
  }
  {
    using Struct = CallRecord;
    structs["CallRecord"] = {WHOLE,         FIELD(commit), FIELD(key), FIELD(duration_ns),
                             FIELD(status), FIELD(spare)};
  }
  {
    using Struct = ProbeRecord;
    structs["ProbeRecord"] = {WHOLE, FIELD(commit), FIELD(key), FIELD(fields_offset), FIELD(spare)};
  }
  {
    using Struct = LogRecord;
    structs["LogRecord"] = {WHOLE,           FIELD(commit), FIELD(key), FIELD(fields_offset),
                            FIELD(severity), FIELD(piece)};
  }
  {
    using Struct = CopyRecord;
    structs["CopyRecord"] = {WHOLE,       FIELD(commit), FIELD(fields_offset),
                             FIELD(node), FIELD(calls),  FIELD(bytes)};
  }
  {
    using Struct = TensorRecord;
    structs["TensorRecord"] = {WHOLE,        FIELD(commit), FIELD(key),  FIELD(slot),
                               FIELD(dtype), FIELD(rank),   FIELD(role), FIELD(unread),
                               FIELD(dims),  FIELD(health)};
  }
  {
    using Struct = DigestRecord;
    structs["DigestRecord"] = {WHOLE,       FIELD(commit), FIELD(key),
                               FIELD(slot), FIELD(role),   FIELD(digest)};
  }
  {
    using Struct = FlowRecord;
    structs["FlowRecord"] = {WHOLE,         FIELD(commit), FIELD(id),     FIELD(flags),
                             FIELD(source), FIELD(slot),   FIELD(length), FIELD(spare),
                             FIELD(count),  FIELD(witness)};
  }
  {
    using Struct = HopRecord;
    structs["HopRecord"] = {WHOLE, FIELD(commit), FIELD(key), FIELD(flow), FIELD(spare)};
  }
  {
    using Struct = CallDetailRecord;
    structs["CallDetailRecord"] = {WHOLE, FIELD(commit), FIELD(key), FIELD(fields_offset),
                                   FIELD(spare)};
  }
  {
    using Struct = InFlightRecord;
    structs["InFlightRecord"] = {WHOLE,
                                 FIELD(commit),
                                 FIELD(key),
                                 FIELD(kind),
                                 FIELD(group_size),
                                 FIELD(group_key),
                                 FIELD(instance_key)};
  }
  {
    using Struct = LoopRecord;
    structs["LoopRecord"] = {WHOLE, FIELD(commit), FIELD(key), FIELD(repeats), FIELD(spare)};
  }
  {
    using Struct = PauseRecord;
    structs["PauseRecord"] = {WHOLE, FIELD(commit), FIELD(key)};
  }
  {
    using Struct = CrashRecord;
    structs["CrashRecord"] = {WHOLE,         FIELD(commit), FIELD(key),   FIELD(fields_offset),
                              FIELD(signal), FIELD(code),   FIELD(spare), FIELD(address),
                              FIELD(stack)};
  }
  {
    using Struct = SurvivedRecord;
    structs["SurvivedRecord"] = {WHOLE, FIELD(commit), FIELD(key)};
  }
  {
    using Struct = StopCondition;
    structs["StopCondition"] = {
        WHOLE,        FIELD(stops), FIELD(steps),    FIELD(measure),         FIELD(above),
        FIELD(bound), FIELD(nodes), FIELD(patterns), FIELD(new_graphs_from), FIELD(new_eager_from)};
  }
  {
    using Struct = Control;
    structs["Control"] = {WHOLE,
                          FIELD(heartbeat_ns),
                          FIELD(released_bytes),
                          FIELD(serial),
                          FIELD(wanted),
                          FIELD(conditions),
                          FIELD(spooled_bytes),
                          FIELD(dropped_values),
                          FIELD(stopped_serial),
                          FIELD(tensor_count),
                          FIELD(call),
                          FIELD(tensors)};
  }
  {
    using Struct = Health;
    structs["Health"] = {WHOLE,           FIELD(count), FIELD(nan),      FIELD(neg_inf),
                         FIELD(negative), FIELD(zero),  FIELD(positive), FIELD(pos_inf),
                         FIELD(min),      FIELD(max),   FIELD(mean),     FIELD(variance)};
  }
  return structs;
}

std::map<std::string, int64_t> SharedConstants() {
  return {CONSTANT(RecordType::kNode),
          CONSTANT(RecordType::kFunction),
          CONSTANT(RecordType::kClock),
          CONSTANT(RecordType::kNote),
          CONSTANT(RecordType::kCall),
          CONSTANT(RecordType::kTensor),
          CONSTANT(RecordType::kProbe),
          CONSTANT(RecordType::kInterrupted),
          CONSTANT(RecordType::kFlow),
          CONSTANT(RecordType::kHop),
          CONSTANT(RecordType::kDetail),
          CONSTANT(RecordType::kCopy),
          CONSTANT(RecordType::kLog),
          CONSTANT(RecordType::kDigest),
          CONSTANT(RecordType::kInFlight),
          CONSTANT(RecordType::kCaller),
          CONSTANT(RecordType::kLoop),
          CONSTANT(RecordType::kCrash),
          CONSTANT(RecordType::kPause),
          CONSTANT(RecordType::kSurvived),
          CONSTANT(RecordType::kCallDetail),
          CONSTANT(Role::kOutput),
          CONSTANT(Role::kInput),
          CONSTANT(Role::kVariable),
          CONSTANT(Unread::kRead),
          CONSTANT(Unread::kNotNumbers),
          CONSTANT(Unread::kUnknownDtype),
          CONSTANT(Unread::kAcceleratorMemory),
          CONSTANT(Unread::kInsideStep),
          CONSTANT(Unread::kUninitialized),
          CONSTANT(Unread::kOverwritten),
          CONSTANT(Source::kComputed),
          CONSTANT(Source::kFed),
          CONSTANT(Source::kInput),
          CONSTANT(Source::kUnwritten),
          CONSTANT(FlowFlag::kHasNan),
          CONSTANT(FlowFlag::kUsed),
          CONSTANT(FlowFlag::kLeft),
          CONSTANT(FlowFlag::kUnused),
          CONSTANT(InFlightKind::kKernel),
          CONSTANT(InFlightKind::kAsyncKernel),
          CONSTANT(InFlightKind::kStep),
          CONSTANT(Measure::kNone),
          CONSTANT(Measure::kNan),
          CONSTANT(Measure::kInf),
          CONSTANT(Measure::kNonFinite),
          CONSTANT(Measure::kMin),
          CONSTANT(Measure::kMax),
          CONSTANT(Measure::kMean),
          CONSTANT(Measure::kDeviation),
          CONSTANT(Element::kFloat16),
          CONSTANT(Element::kBfloat16),
          CONSTANT(Element::kFloat32),
          CONSTANT(Element::kFloat64),
          CONSTANT(Element::kComplex64),
          CONSTANT(Element::kComplex128),
          CONSTANT(Element::kInt8),
          CONSTANT(Element::kInt16),
          CONSTANT(Element::kInt32),
          CONSTANT(Element::kInt64),
          CONSTANT(Element::kUint8),
          CONSTANT(Element::kUint16),
          CONSTANT(Element::kUint32),
          CONSTANT(Element::kUint64),
          CONSTANT(Element::kBool),
          CONSTANT(Level::kRecord),
          CONSTANT(Level::kCheck),
          CONSTANT(Level::kFull),
          CONSTANT(Detail::kNothing),
          CONSTANT(Detail::kHealth),
          CONSTANT(Detail::kValues),
          CONSTANT(kCommitMark),
          CONSTANT(kStoredDims),
          CONSTANT(kStopTensors),
          CONSTANT(kLeastSpooledBytes)};
}

#undef WHOLE
#undef FIELD
#undef CONSTANT

}  // namespace tfndbg
