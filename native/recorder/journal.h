#ifndef TFNDBG_NATIVE_RECORDER_JOURNAL_H_
#define TFNDBG_NATIVE_RECORDER_JOURNAL_H_

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>

#include "native/recorder/format.h"
#include "native/recorder/mapped_file.h"

namespace tfndbg {

// The keys and values that follow a record's fixed part.
class Fields {
 public:
  Fields& Add(std::string_view key, std::string_view value);
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// As the journal fills up, it refuses records in this order.
enum class Priority {
  kBulk,  // nodes, graphs and source files
  kNormal,
  kFailureContext,  // the graph in which something failed
  kFailure,
};

// table.bin: what must outlive the ring. Safe to use from any thread, and not for the hot path.
class Journal {
 public:
  Journal(const std::string& path, size_t capacity);

  // Returns the stored record, which stays at its address, or null if there is no room.
  template <typename Record>
  Record* Append(RecordType type, const Record& record, const Fields& fields = {},
                 Priority priority = Priority::kNormal) {
    return static_cast<Record*>(
        AppendBytes(type, &record, sizeof record, fields.bytes(), priority));
  }
  void* AppendBytes(RecordType type, const void* fixed, size_t fixed_size, std::string_view rest,
                    Priority priority = Priority::kFailure);
  bool AppendFields(RecordType type, uint32_t id, const Fields& fields,
                    Priority priority = Priority::kNormal);
  void AppendCallDetail(const CallKey& key, const Fields& fields, Priority priority) {
    Append(RecordType::kCallDetail, CallDetailRecord{0, key, sizeof(CallDetailRecord)}, fields,
           priority);
  }
  bool HasRoom(size_t bytes, Priority priority) const;
  // Tells the reader of something that went unrecorded.
  void Note(std::string_view text);
  void AnchorClock();

  // Files beside the journal take their room from its share of the cap.
  size_t spare_bytes() const;
  void Spend(size_t bytes) { spent_ += bytes; }

  MappedFile& file() { return file_; }
  JournalHeader& header() { return *reinterpret_cast<JournalHeader*>(file_.data()); }

 private:
  std::mutex mutex_;
  MappedFile file_;
  std::atomic<size_t> used_ = sizeof(JournalHeader), spent_ = 0;
};

int64_t MonotonicNanoseconds();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_RECORDER_JOURNAL_H_
