#ifndef TFNDBG_NATIVE_RECORDER_MAPPED_FILE_H_
#define TFNDBG_NATIVE_RECORDER_MAPPED_FILE_H_

#include <atomic>
#include <cstddef>
#include <string>

namespace tfndbg {

// A new file, mapped whole at a fixed address, that takes disk space as it is needed.
class MappedFile {
 public:
  // Throws std::system_error if the file or its first `initial` bytes cannot be had.
  MappedFile(const std::string& path, size_t initial, size_t capacity);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  // Makes the first `size` bytes safe to touch; returns an errno, or zero. Touching more would
  // raise SIGBUS.
  int Reserve(size_t size);

  char* data() const { return data_; }
  size_t capacity() const { return capacity_; }

  // For the SIGBUS handler. If `address` is in a MappedFile, which someone must have truncated,
  // replaces the whole mapping with zeroed memory, so that the faulting access can be retried.
  static bool DetachAt(const void* address);
  // Finds a truncation that has caused no fault yet.
  void CheckSize();
  // Whether either of those has found the file truncated. What is written after that is lost.
  bool truncated() const { return mapping_->detached.load(std::memory_order_relaxed); }

  struct Mapping {
    std::atomic<char*> start = nullptr;
    std::atomic<size_t> size = 0;
    std::atomic<bool> detached = false;
  };

 private:
  Mapping* mapping_ = nullptr;
  int descriptor_;
  char* data_;
  std::atomic<size_t> reserved_ = 0;
  const size_t capacity_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_RECORDER_MAPPED_FILE_H_
