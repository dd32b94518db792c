#include "native/recorder/journal.h"

#include <time.h>

#include <algorithm>
#include <cstring>

namespace tfndbg {
namespace {

// Nodes and graphs leave this much room, already on disk, so that a finding fits when they no
// longer do.
constexpr size_t kRoomForFindings = 64 << 10;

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

void* Journal::AppendBytes(RecordType type, const void* fixed, size_t fixed_size,
                           std::string_view rest) {
  const size_t size = RoundUp(fixed_size + rest.size(), 8);
  std::lock_guard lock(mutex_);
  const bool bulky = type == RecordType::kNode || type == RecordType::kDetail;
  const size_t needed = used_ + size + (bulky ? kRoomForFindings : 0);
  if (needed + spent_ > file_.capacity() ||
      file_.Reserve(std::min(RoundUp(needed, kRoomForFindings), file_.capacity())) != 0) {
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

void Journal::AppendFields(RecordType type, uint32_t id, const Fields& fields) {
  Append(type, FieldsRecord{0, sizeof(FieldsRecord), id}, fields);
}

void Journal::Note(std::string_view text) {
  AppendFields(RecordType::kNote, 0, Fields().Add("text", text));
}

void Journal::AnchorClock() {
  Append(RecordType::kClock, ClockRecord{0, MonotonicNanoseconds(), Nanoseconds(CLOCK_REALTIME)});
}

}  // namespace tfndbg
