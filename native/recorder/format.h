// The bytes of a recording, as docs/recording.md describes them. Stored recordings must keep
// opening: add record types and append fields, but never move or reuse one.
#ifndef TFNDBG_NATIVE_RECORDER_FORMAT_H_
#define TFNDBG_NATIVE_RECORDER_FORMAT_H_

#include <cstdint>

#include "native/health/health.h"

namespace tfndbg {

enum class RecordType : uint16_t {
  kNode = 1,
  kFunction = 2,
  kClock = 3,
  kNote = 4,
  kCall = 5,
  kTensor = 6,
  kProbe = 7,
  kInterrupted = 8,  // a CallRecord in the journal, of the call in which a sanitizer spoke
  kFlow = 9,
  kHop = 10,
  kDetail = 11,  // a FieldsRecord with "kind" and "json"
  kCopy = 12,
  kLog = 13,
  kDigest = 14,
  kInFlight = 15,
  kCaller = 16,  // a FieldsRecord with the line from which a step was called
  kLoop = 17,
  kCrash = 18,
  kPause = 19,
  kSurvived = 20,
  kCallDetail = 21,
};
constexpr int kRecordTypes = 32;
constexpr uint64_t kCommitMark = 0xc0de;

// Every record starts with a commit word: its size in bytes, its type and a mark. The word is
// stored last, so a record that has it is whole, however the process dies.
inline void Commit(void* record, RecordType type, uint32_t size) {
  const uint64_t word = size | uint64_t{static_cast<uint16_t>(type)} << 32 | kCommitMark << 48;
  __atomic_store_n(static_cast<uint64_t*>(record), word, __ATOMIC_RELEASE);
}

// table.bin: this header, then records that are never overwritten.
struct JournalHeader {
  char magic[8];
  uint64_t data_offset;
  uint64_t refused;                // records that found no room
  uint64_t unlisted_calls;         // calls of the nodes among them
  uint64_t unlisted_unread_calls;  // of those, the calls with an output that could not be read
  uint64_t lost_flows;             // bad values that left their call, and found no room
  uint64_t unsettled_calls;        // eager ops on a device whose checks have not come back
  uint64_t unguarded_tensors;      // those that the guard could not take
  uint64_t spare[24];
};

// events.bin: this header, a BlockEntry for each block, then the blocks.
struct RingHeader {
  char magic[8];
  uint64_t data_offset;
  uint64_t block_bytes;
  uint64_t block_count;
  uint64_t dropped[kRecordTypes];
  uint64_t spare[28];
};

// A block holds records of one type from one thread at a time.
struct BlockEntry {
  uint64_t sequence;  // rises with each use; zero while the block is unused or being cleared
  uint32_t type;
  uint32_t spare;
};

// Followed by fields: pairs of a key and a value, each ending in a zero byte.
struct NodeRecord {
  uint64_t commit;
  uint32_t fields_offset;
  uint32_t id;
  // Updated in place, so that totals outlive the ring.
  uint64_t calls, filtered_calls, failed_calls, nonfinite_calls, total_ns;
  uint64_t unread;  // the Unread bits of every output so far
};

// The start of a function, a note or any other record that is mostly fields.
struct FieldsRecord {
  uint64_t commit;
  uint32_t fields_offset;
  uint32_t id;
};

struct ClockRecord {
  uint64_t commit;
  int64_t monotonic_ns, realtime_ns;
};

// Says which kernel call a record belongs to.
struct CallKey {
  uint64_t call;      // unique within the process
  int64_t time_ns;    // monotonic: the start for a call, the kernel's end for a tensor
  int64_t step;       // from 1; zero outside any step
  uint32_t function;  // the FieldsRecord that names what the step is a call of, or zero
  uint32_t node;
  uint32_t thread;
  uint32_t iteration;  // of the innermost graph loop
};

struct CallRecord {
  uint64_t commit;
  CallKey key;
  int64_t duration_ns;
  uint32_t status;  // absl::StatusCode
  uint32_t spare;
};

// Followed by the fields "place" and "text".
struct ProbeRecord {
  uint64_t commit;
  CallKey key;
  uint32_t fields_offset;
  uint32_t spare;
};

// Followed by the field "kind", and the fields that docs/recording.md gives for that kind.
struct CallDetailRecord {
  uint64_t commit;
  CallKey key;
  uint32_t fields_offset;
  uint32_t spare;
};

// Followed by the fields "file", "line" and "text". A long text goes on in further records.
struct LogRecord {
  uint64_t commit;
  CallKey key;
  uint32_t fields_offset;
  uint16_t severity;  // absl::LogSeverity
  uint16_t piece;
};

// Followed by the fields "from" and "to".
struct CopyRecord {
  uint64_t commit;
  uint32_t fields_offset;
  uint32_t node;
  uint64_t calls, bytes;  // updated in place
};

// kVariable is what a kernel has written through the handle in that input slot.
enum class Role : uint8_t { kOutput = 0, kInput = 1, kVariable = 2 };

// Why a tensor has no health.
enum Unread : uint8_t {
  kRead = 0,
  kNotNumbers = 1,  // strings, resources and variants
  kUnknownDtype = 2,
  kAcceleratorMemory = 4,
  kUninitialized = 8,
  kOverwritten = 16,  // an input whose buffer became an output
  kInsideStep = 32,   // on a device, in a step whose results and variables were checked
};

constexpr int kStoredDims = 8;

struct TensorRecord {
  uint64_t commit;
  CallKey key;
  uint32_t slot;
  uint8_t dtype;  // tensorflow::DataType
  uint8_t rank;
  Role role;
  Unread unread;
  int64_t dims[kStoredDims];
  Health health;
};

// A hash of the contents of the tensor whose TensorRecord has the same call, slot and role.
struct DigestRecord {
  uint64_t commit;
  CallKey key;
  uint32_t slot;
  uint32_t role;
  uint64_t digest;
};

// How a bad value came to the first kernel of its flow.
enum class Source : uint32_t {
  kComputed = 0,   // the kernel made it of finite numbers
  kFed = 1,        // the kernel was handed it, or read it
  kInput = 2,      // an input had it, and no kernel that was seen had made it
  kUnwritten = 3,  // never stored
};

enum FlowFlag : uint32_t {
  kHasNan = 1,  // the last hop is its first NaN
  kUsed = 2,    // a kernel has computed with it
  kLeft = 4,    // by a top-level call's result, by a variable, or by being read from Python
  kUnused = 8,  // `count` is how many tensors of eager code have it and have not been used yet
};

// The way of a NaN or an infinity. Its hops, and the tensors of the first and of the first NaN, are
// stored before it.
struct FlowRecord {
  uint64_t commit;
  uint32_t id;
  uint32_t flags;
  Source source;
  uint32_t slot;    // for Source::kInput
  uint32_t length;  // in kernels after the first; a long flow keeps only some as hops
  uint32_t spare;
  uint64_t count;  // of flows like it, updated in place
  double witness;  // for a chain of unary ops, an input value that went bad; otherwise NaN
};

struct HopRecord {
  uint64_t commit;
  CallKey key;
  uint32_t flow;
  uint32_t spare;
};

enum class InFlightKind : uint32_t { kKernel = 0, kAsyncKernel = 1, kStep = 2 };

// A slot that is updated in place. While key.call is zero it is free, and key.time_ns is when its
// last use ended. For a step, key.node is its caller's record.
struct InFlightRecord {
  uint64_t commit;
  CallKey key;
  InFlightKind kind;
  int32_t group_size, group_key, instance_key;  // of a collective
};

// Updated in place: whether a loop variable has repeated itself over its latest few iterations.
struct LoopRecord {
  uint64_t commit;
  CallKey key;
  uint32_t repeats;
  uint32_t spare;
};

// Updated in place: the call after which a debug server holds the program. While key.call is zero
// it runs, and key.time_ns is when it was last let go.
struct PauseRecord {
  uint64_t commit;
  CallKey key;
};

constexpr int kCrashFrames = 64;

// Followed by fields on what the thread was asked to do. key.node is zero outside a kernel.
struct CrashRecord {
  uint64_t commit;
  CallKey key;
  uint32_t fields_offset;
  int32_t signal, code;
  uint32_t spare;
  uint64_t address;
  uint64_t stack[kCrashFrames];  // from the innermost frame, and then zeros
};

// The process ran on after the signal of the CrashRecord that has this key.thread and key.time_ns.
struct SurvivedRecord {
  uint64_t commit;
  CallKey key;
};

static_assert(sizeof(JournalHeader) == 256 && sizeof(RingHeader) == 512 &&
              sizeof(NodeRecord) == 64 && sizeof(CallRecord) == 64 && sizeof(TensorRecord) == 208);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_RECORDER_FORMAT_H_
