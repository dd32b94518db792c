#include "native/recorder/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "native/recorder/slot_list.h"

namespace tfndbg {
namespace {

SlotList<MappedFile::Mapping> mappings;

bool Detach(MappedFile::Mapping& mapping) {
  // If another thread is detaching it, the access is retried until that is done.
  if (mapping.detached.exchange(true)) return true;
  mapping.detached =
      mmap(mapping.start, mapping.size, PROT_READ | PROT_WRITE,
           MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  return mapping.detached;
}

}  // namespace

MappedFile::MappedFile(const std::string& path, size_t initial, size_t capacity)
    : capacity_(capacity) {
  descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
  int error = Reserve(initial);
  if (error == 0) {
    void* address = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
    data_ = static_cast<char*>(address);
    if (address != MAP_FAILED) {
      mapping_ = mappings.Take();
      mapping_->detached = false;
      mapping_->size = capacity;
      mapping_->start = data_;
      return;
    }
    error = errno;
  }
  close(descriptor_);
  throw std::system_error(error, std::generic_category());
}

MappedFile::~MappedFile() {
  mapping_->start = nullptr;
  mappings.Release(mapping_);
  munmap(data_, capacity_);
  close(descriptor_);
}

int MappedFile::Reserve(size_t size) {
  if (size <= reserved_) return 0;
  // Growing a truncated file would fill the gap with zeros, and no fault would ever reveal it.
  if (mapping_) CheckSize();
  if (mapping_ && truncated()) return 0;
  int error;
  do {
    error = posix_fallocate(descriptor_, reserved_, size - reserved_);
  } while (error == EINTR);
  if (error == 0) reserved_ = size;
  return error;
}

void MappedFile::CheckSize() {
  const size_t reserved = reserved_;
  struct stat status;
  if (fstat(descriptor_, &status) == 0 && size_t(status.st_size) < reserved) Detach(*mapping_);
}

bool MappedFile::DetachAt(const void* address) {
  for (auto* mapping = mappings.first(); mapping; mapping = mapping->next) {
    const char* start = mapping->start;
    if (start && address >= start && address < start + mapping->size && start == mapping->start) {
      return Detach(*mapping);
    }
  }
  return false;
}

}  // namespace tfndbg
