// Saves a kernel's NodeDef and inputs, so that it can be run again by itself.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_SAVED_CALLS_H_
#define TFNDBG_NATIVE_HOOK_CRASH_SAVED_CALLS_H_

#include <atomic>
#include <climits>
#include <string>

#include "native/hook/watch/nodes.h"

namespace tfndbg {

// SaveCrash allocates nothing, since a crash may have left the heap locked.
class SavedCalls {
 public:
  SavedCalls(const std::string& folder, Journal& journal) : folder_(folder), journal_(journal) {}

  // Uses at most half of the spare room, so that a crash still fits.
  void SaveBirth(const Call& call, const Node& node, const CallKey& key);
  // For keep_inputs: saves a call before its kernel runs, so that it can seed a fuzzer.
  void SaveKept(const Call& call, const Node& node, const CallKey& key);
  void SaveFailure(const Call& call, const Node& node, const CallKey& key);
  void SaveCrash(const Call& call, const Node& node, const CallKey& key);

 private:
  // Too large for the stack of a signal handler.
  struct Scratch {
    char path[PATH_MAX];
    char definition[32 << 10];
  };

  void Save(const Call& call, const Node& node, const CallKey& key, size_t room, Scratch& scratch);

  const std::string folder_;
  Journal& journal_;
  std::atomic<int> births_ = 0, kept_ = 0, failures_ = 0;
  Scratch crash_scratch_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_SAVED_CALLS_H_
