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
  kInterrupted = 8,  // a CallRecord in the table, of the call in which a sanitizer spoke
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
struct TableHeader {
  char magic[8];
  uint64_t data_offset;
  uint64_t refused;         // records that found no room
  uint64_t unlisted_calls;  // calls of the nodes among them
  uint64_t spare[28];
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

enum class Role : uint8_t { kOutput = 0, kInput = 1 };

// Why a tensor has no health.
enum Unread : uint8_t {
  kRead = 0,
  kNotNumbers = 1,  // strings, resources and variants
  kUnknownDtype = 2,
  kAcceleratorMemory = 4,
  kUninitialized = 8,
  kOverwritten = 16,  // an input whose buffer became an output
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

static_assert(sizeof(TableHeader) == 256 && sizeof(RingHeader) == 512 && sizeof(NodeRecord) == 64 &&
              sizeof(CallRecord) == 64 && sizeof(TensorRecord) == 208);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_RECORDER_FORMAT_H_
