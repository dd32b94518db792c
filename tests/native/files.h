// Reads the recorder's files from disk, as docs/recording.md describes them.
#ifndef TFNDBG_TESTS_NATIVE_FILES_H_
#define TFNDBG_TESTS_NATIVE_FILES_H_

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "native/recorder/format.h"
#include "tests/native/check.h"

namespace tfndbg::test {

inline std::string NewPath() {
  static int count = 0;
  return std::string(std::getenv("TEST_TMPDIR")) + "/é " + std::to_string(++count);
}

inline std::string Contents(const std::string& path) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  CHECK(file.is_open());
  std::string bytes(file.tellg(), '\0');
  file.seekg(0).read(bytes.data(), bytes.size());
  return bytes;
}

template <typename T>
T Read(std::string_view bytes, size_t offset = 0) {
  CHECK(offset + sizeof(T) <= bytes.size());
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// The whole records of one type, up to the first that has no commit word.
inline std::vector<std::string> Records(std::string_view bytes, RecordType type) {
  std::vector<std::string> records;
  while (bytes.size() >= sizeof(uint64_t)) {
    const auto word = Read<uint64_t>(bytes);
    if (word == 0) break;
    const uint32_t size = word;
    CHECK_EQ(word >> 48, kCommitMark);
    CHECK(size > 0 && size % 8 == 0 && size <= bytes.size());
    if (static_cast<RecordType>(word >> 32) == type) records.emplace_back(bytes.substr(0, size));
    bytes.remove_prefix(size);
  }
  return records;
}

inline std::vector<std::string> JournalRecords(const std::string& path, RecordType type) {
  const std::string bytes = Contents(path);
  return Records(std::string_view(bytes).substr(Read<JournalHeader>(bytes).data_offset), type);
}

// While it lives no file grows past `bytes`, as on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(size_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &saved_);
    const rlimit limit = {bytes, saved_.rlim_max};
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &saved_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit saved_;
  void (*const handler_)(int);
};

// Runs `work` in a fork, which must die of SIGKILL.
template <typename Work>
void InAProcessThatIsKilled(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status;
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

}  // namespace tfndbg::test

#endif  // TFNDBG_TESTS_NATIVE_FILES_H_
