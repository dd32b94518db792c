#include "native/recorder/journal.h"

#include <time.h>

#include <algorithm>
#include <cstring>

namespace tfndbg {
namespace {

// This much is reserved on disk ahead of the bulk, so that a failure fits on a full disk too.
constexpr size_t kRoomForFindings = 64 << 10;

// How much of the room that is `kept` a record of this priority must leave free.
size_t RoomToLeave(size_t kept, Priority priority) {
  switch (priority) {
    case Priority::kBulk:
      return kept;
    case Priority::kNormal:
      return kept / 4 * 3;
    case Priority::kFailureContext:
      return kept / 8;
    case Priority::kFailure:
      return 0;
  }
}

size_t RoundUp(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

int64_t Nanoseconds(clockid_t clock) {
  timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

int64_t MonotonicNanoseconds() { return Nanoseconds(CLOCK_MONOTONIC); }

Fields& Fields::Add(std::string_view key, std::string_view value) {
  bytes_.append(key).push_back('\0');
  bytes_.append(value.substr(0, value.find('\0'))).push_back('\0');
  return *this;
}

Journal::Journal(const std::string& path, size_t capacity)
    : file_(path, kRoomForFindings, capacity) {
  header().data_offset = used_;
  std::memcpy(header().magic, "TFNDBGTB", sizeof header().magic);
  AnchorClock();
}

bool Journal::HasRoom(size_t bytes, Priority priority) const {
  const size_t kept = std::max(kRoomForFindings, file_.capacity() / 8);
  return used_ + spent_ + bytes + RoomToLeave(kept, priority) <= file_.capacity();
}

void* Journal::AppendBytes(RecordType type, const void* fixed, size_t fixed_size,
                           std::string_view rest, Priority priority) {
  const size_t size = RoundUp(fixed_size + rest.size(), 8);
  std::lock_guard lock(mutex_);
  const size_t on_disk = used_ + size + RoomToLeave(kRoomForFindings, priority);
  if (!HasRoom(size, priority) ||
      file_.Reserve(std::min(RoundUp(on_disk, kRoomForFindings), file_.capacity())) != 0) {
    ++header().refused;
    return nullptr;
  }
  char* record = file_.data() + used_;
  constexpr size_t kWord = sizeof(uint64_t);
  std::memcpy(record + kWord, static_cast<const char*>(fixed) + kWord, fixed_size - kWord);
  rest.copy(record + fixed_size, rest.size());
  Commit(record, type, size);
  used_ += size;
  return record;
}

size_t Journal::spare_bytes() const {
  const size_t taken = RoundUp(used_, kRoomForFindings) + spent_ + 2 * kRoomForFindings;
  return file_.capacity() - std::min(taken, file_.capacity());
}

bool Journal::AppendFields(RecordType type, uint32_t id, const Fields& fields, Priority priority) {
  return Append(type, FieldsRecord{0, sizeof(FieldsRecord), id}, fields, priority);
}

void Journal::Note(std::string_view text) {
  AppendFields(RecordType::kNote, 0, Fields().Add("text", text), Priority::kFailureContext);
}

void Journal::AnchorClock() {
  Append(RecordType::kClock, ClockRecord{0, MonotonicNanoseconds(), Nanoseconds(CLOCK_REALTIME)});
}

}  // namespace tfndbg
