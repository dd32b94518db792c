#include "native/fuzz/progress.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"

namespace tfndbg::fuzz {
namespace {

constexpr char kSharedFile[] = "_TFNDBG_FUZZ_PROGRESS";

Progress* MapProgress() {
  if (!HasDriver()) return new Progress;
  const int file = open(getenv(kSharedFile), O_RDWR | O_CLOEXEC);
  void* mapped = mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapped == MAP_FAILED) {
    perror(kSharedFile);
    _exit(2);
  }
  return static_cast<Progress*>(mapped);
}

// Zero-terminated strings, ending with an empty one: the log's path, then libFuzzer's arguments.
std::vector<char*> ReadRequest() {
  std::vector<char*> words;
  for (std::string word; std::getline(std::cin, word, '\0') && !word.empty();) {
    words.push_back(strdup(word.c_str()));
  }
  return words;
}

void Redirect(const char* log) {
  dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
  dup2(open(log, O_WRONLY | O_CREAT | O_APPEND, 0666), STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
}

}  // namespace

bool HasDriver() { return getenv(kSharedFile); }

Progress& progress() {
  static Progress* const shared = MapProgress();
  return *shared;
}

void ServeDriver(int* argc, char*** argv) {
  if (!HasDriver()) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  static std::vector<char*> request;
  while (!(request = ReadRequest()).empty()) {
    const pid_t child = fork();
    if (child < 0) break;
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      Redirect(request[0]);
      request[0] = (*argv)[0];
      *argc = request.size();
      request.push_back(nullptr);
      *argv = request.data();
      return;
    }
    dprintf(STDOUT_FILENO, "tfndbg: %d\n", child);
    int status = 0;
    waitpid(child, &status, 0);
    dprintf(STDOUT_FILENO, "tfndbg: %d\n", status);
  }
  _exit(0);
}

// Under a driver, UBSAN continues after a report. Stopping at an overflow would hide its effects.
extern "C" void __ubsan_on_report() {
  if (!HasDriver()) return;
  const absl::string_view input(reinterpret_cast<char*>(progress().input), progress().size);
  dprintf(STDERR_FILENO, "\ntfndbg input: %s %d\n", absl::BytesToHexString(input).c_str(),
          static_cast<int>(progress().stage));
}

// ASAN has no other hook for an allocation that it refuses.
extern "C" void __sanitizer_on_print(const char* text) {
  if (strstr(text, "failed to allocate")) progress().allocation_failed = true;
}

}  // namespace tfndbg::fuzz
