#ifndef TFNDBG_NATIVE_RECORDER_RING_H_
#define TFNDBG_NATIVE_RECORDER_RING_H_

#include <cstring>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "native/recorder/format.h"
#include "native/recorder/journal.h"
#include "native/recorder/mapped_file.h"

namespace tfndbg {

// events.bin: the latest records, in blocks. A thread fills a block of its own without a lock, and
// the block that was filled longest ago is the next to be reused. So the cap holds for any number
// of threads, and a quiet thread keeps its last records.
class Ring {
 public:
  // One thread's place in the records of one type.
  class Stream {
   public:
    Stream(Ring& ring, RecordType type) : ring_(ring), type_(type) {}

    // The record and its `rest` must fit a page.
    template <typename Record>
    void Write(const Record& record, std::string_view rest = {}) {
      const size_t size = sizeof record + (rest.size() + 7) / 8 * 8;
      if (size > room_ && !ring_.Advance(*this)) return;
      constexpr size_t kWord = sizeof record.commit;
      std::memcpy(cursor_ + kWord, reinterpret_cast<const char*>(&record) + kWord,
                  sizeof record - kWord);
      rest.copy(cursor_ + sizeof record, rest.size());
      Commit(cursor_, type_, size);
      cursor_ += size;
      room_ -= size;
      ++records_;
      // The next atomic operation would wait for a store that misses the cache.
      for (size_t line = 0; line < sizeof record; line += 64) {
        __builtin_prefetch(cursor_ + kPrefetchBytes + line, 1);
      }
    }

   private:
    friend class Ring;
    static constexpr size_t kPrefetchBytes = 256;
    Ring& ring_;
    const RecordType type_;
    char* cursor_ = nullptr;
    size_t room_ = 0;
    uint32_t block_ = 0, records_ = 0;
  };

  Ring(const std::string& path, size_t capacity, Journal& notes);

  MappedFile& file() { return file_; }

 private:
  struct FullBlock {
    uint32_t index, records;
  };

  // Gives the stream an empty block, or counts one record as dropped and returns false.
  bool Advance(Stream& stream);
  bool Grow();
  void ReleasePages();
  RingHeader& header() { return *reinterpret_cast<RingHeader*>(file_.data()); }
  BlockEntry& entry(uint32_t index) { return reinterpret_cast<BlockEntry*>(&header() + 1)[index]; }
  char* block(uint32_t index) { return file_.data() + data_offset_ + index * block_bytes_; }

  const size_t block_bytes_, data_offset_;
  size_t block_limit_;
  MappedFile file_;
  Journal& notes_;
  std::mutex mutex_;
  std::deque<FullBlock> full_;
  std::vector<uint32_t> unreleased_;  // full blocks whose pages are still mapped
  uint32_t blocks_ = 0;
  uint64_t sequence_ = 0;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_RECORDER_RING_H_
