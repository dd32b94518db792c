#include "native/recorder/ring.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

namespace tfndbg {
namespace {

constexpr size_t kPage = 4096;
constexpr int kPopulateForWriting = 23;  // MADV_POPULATE_WRITE, which old headers lack
// Once the file is this large, it grows and gives up its pages by this much at a time.
constexpr size_t kBatchBytes = 2 << 20;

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
  const size_t needed = data_offset_ + (blocks_ + 1) * block_bytes_;
  if (needed > kBatchBytes) {
    const size_t ahead = (needed + kBatchBytes - 1) / kBatchBytes * kBatchBytes;
    if (file_.Reserve(std::min(ahead, data_offset_ + block_limit_ * block_bytes_)) == 0)
      return true;
  }
  if (int error = file_.Reserve(needed)) {
    block_limit_ = blocks_;
    notes_.Note(std::string("the recording could not grow to its cap: ") + std::strerror(error));
    return false;
  }
  return true;
}

// The page cache keeps the contents; letting go of the pages keeps the job's memory flat. Each call
// interrupts the job's other cores, so neighbours go together.
void Ring::ReleasePages() {
  std::sort(unreleased_.begin(), unreleased_.end());
  for (size_t first = 0, end = 1; first < unreleased_.size(); first = end++) {
    while (end < unreleased_.size() && unreleased_[end] <= unreleased_[end - 1] + 1) ++end;
    const size_t count = unreleased_[end - 1] - unreleased_[first] + 1;
    madvise(block(unreleased_[first]), count * block_bytes_, MADV_DONTNEED);
  }
  unreleased_.clear();
}

bool Ring::Advance(Stream& stream) {
  std::lock_guard lock(mutex_);
  if (stream.cursor_) {
    full_.push_back({stream.block_, stream.records_});
    unreleased_.push_back(stream.block_);
    if (unreleased_.size() * block_bytes_ >= kBatchBytes) ReleasePages();
  }
  stream.cursor_ = nullptr;
  stream.room_ = stream.records_ = 0;

  const bool reuses = !Grow();
  if (!reuses) {
    stream.block_ = blocks_++;
  } else if (!full_.empty()) {
    const FullBlock oldest = full_.front();
    full_.pop_front();
    stream.block_ = oldest.index;
    // A live reader compares the sequence before and after it copies a block.
    __atomic_store_n(&entry(oldest.index).sequence, 0, __ATOMIC_SEQ_CST);
    header().dropped[entry(oldest.index).type] += oldest.records;
  } else {
    ++header().dropped[static_cast<int>(stream.type_)];
    return false;
  }
  stream.cursor_ = block(stream.block_);
  // One call in place of a fault for each page. Before Linux 5.14 it fails, and does no harm.
  madvise(stream.cursor_, block_bytes_, kPopulateForWriting);
  if (reuses) std::memset(stream.cursor_, 0, block_bytes_);
  entry(stream.block_).type = static_cast<uint32_t>(stream.type_);
  __atomic_store_n(&entry(stream.block_).sequence, ++sequence_, __ATOMIC_RELEASE);
  stream.room_ = block_bytes_;
  return true;
}

}  // namespace tfndbg
