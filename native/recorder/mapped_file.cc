#include "native/recorder/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace tfndbg {

MappedFile::MappedFile(const std::string& path, size_t initial, size_t capacity)
    : capacity_(capacity) {
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
  int error = Reserve(initial);
  if (error == 0) {
    void* address = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    data_ = static_cast<char*>(address);
    if (address != MAP_FAILED) return;
    error = errno;
  }
  close(descriptor_);
  throw std::system_error(error, std::generic_category());
}

MappedFile::~MappedFile() {
  munmap(data_, capacity_);
  close(descriptor_);
}

int MappedFile::Reserve(size_t size) {
  if (size <= reserved_) return 0;
  int error;
  do {
    error = posix_fallocate(descriptor_, reserved_, size - reserved_);
  } while (error == EINTR);
  if (error == 0) reserved_ = size;
  return error;
}

}  // namespace tfndbg
