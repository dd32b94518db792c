#include "native/recorder/ring.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

namespace tfndbg {
namespace {

constexpr size_t kPage = 4096;
constexpr int kPopulateForWriting = 23;  // MADV_POPULATE_WRITE, which old headers lack

// Small rings get small blocks, to have enough for every thread.
size_t BlockBytes(size_t capacity) {
  return std::clamp<size_t>(capacity / 256 / kPage, 1, 16) * kPage;
}

size_t DataOffset(size_t capacity) {
  const size_t directory = capacity / BlockBytes(capacity) * sizeof(BlockEntry);
  return (sizeof(RingHeader) + directory + kPage - 1) / kPage * kPage;
}

}  // namespace

Ring::Ring(const std::string& path, size_t capacity, Journal& notes)
    : block_bytes_(BlockBytes(capacity)),
      data_offset_(DataOffset(capacity)),
      block_limit_((capacity - data_offset_) / block_bytes_),
      file_(path, data_offset_, capacity),
      notes_(notes) {
  header().data_offset = data_offset_;
  header().block_bytes = block_bytes_;
  header().block_count = block_limit_;
  std::memcpy(header().magic, "TFNDBGEV", sizeof header().magic);
}

bool Ring::Grow() {
  if (blocks_ == block_limit_) return false;
  if (int error = file_.Reserve(data_offset_ + (blocks_ + 1) * block_bytes_)) {
    block_limit_ = blocks_;
    notes_.Note(std::string("the recording could not grow to its cap: ") + std::strerror(error));
    return false;
  }
  return true;
}

bool Ring::Advance(Stream& stream) {
  // The page cache keeps the contents; letting go of the pages keeps the job's memory flat.
  if (stream.cursor_) madvise(block(stream.block_), block_bytes_, MADV_DONTNEED);

  std::lock_guard lock(mutex_);
  if (stream.cursor_) full_.push_back({stream.block_, stream.records_});
  stream.cursor_ = nullptr;
  stream.room_ = stream.records_ = 0;

  if (Grow()) {
    stream.block_ = blocks_++;
  } else if (!full_.empty()) {
    const FullBlock oldest = full_.front();
    full_.pop_front();
    stream.block_ = oldest.index;
    // A live reader compares the sequence before and after it copies a block.
    __atomic_store_n(&entry(oldest.index).sequence, 0, __ATOMIC_SEQ_CST);
    header().dropped[entry(oldest.index).type] += oldest.records;
    std::memset(block(oldest.index), 0, block_bytes_);
  } else {
    ++header().dropped[static_cast<int>(stream.type_)];
    return false;
  }
  entry(stream.block_).type = static_cast<uint32_t>(stream.type_);
  __atomic_store_n(&entry(stream.block_).sequence, ++sequence_, __ATOMIC_RELEASE);
  stream.cursor_ = block(stream.block_);
  // One call in place of a fault for each page. Before Linux 5.14 it fails, and does no harm.
  madvise(stream.cursor_, block_bytes_, kPopulateForWriting);
  stream.room_ = block_bytes_;
  return true;
}

}  // namespace tfndbg
