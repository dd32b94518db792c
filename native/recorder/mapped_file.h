#ifndef TFNDBG_NATIVE_RECORDER_MAPPED_FILE_H_
#define TFNDBG_NATIVE_RECORDER_MAPPED_FILE_H_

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

  // Makes the first `size` bytes safe to touch; returns an errno, or zero. Touching more would be
  // a SIGBUS in the user's job once the disk is full.
  int Reserve(size_t size);

  char* data() const { return data_; }
  size_t capacity() const { return capacity_; }

 private:
  int descriptor_;
  char* data_;
  size_t reserved_ = 0;
  const size_t capacity_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_RECORDER_MAPPED_FILE_H_
