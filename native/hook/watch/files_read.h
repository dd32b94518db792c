// The files that kernels have read lately, so that a failure can name the one that caused it.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_FILES_READ_H_
#define TFNDBG_NATIVE_HOOK_WATCH_FILES_READ_H_

#include <deque>
#include <mutex>
#include <optional>

#include "native/hook/watch/nodes.h"

namespace tfndbg {

class FilesRead {
 public:
  struct File {
    std::string name;
    CallKey reader;
    int64_t scope;
    uint64_t identity;  // of the contents or the data set that the reader gave
  };

  // After a kernel that has the trait READS_FILE.
  void Note(const Call& call, const Node& node, const CallKey& key);
  // The file whose contents the kernel was given, or else the only one that the same call of a
  // pipeline's function has read. "" if there is none.
  std::string OfKernel(const Call& call);
  std::optional<File> OfStage(const FailedStage& stage);

 private:
  const File* Find(uint64_t identity) const;

  std::mutex mutex_;
  std::deque<File> files_;  // the latest first
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_FILES_READ_H_
