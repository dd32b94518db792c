// What a watch_fn and a thread filter have chosen, for each thread that asks for work.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_SELECTIONS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_SELECTIONS_H_

#include <map>
#include <mutex>

#include "native/hook/watch/nodes.h"

namespace tfndbg {

struct Selection;

class Selections {
 public:
  // One thread's memory of its last look-up.
  struct Cache {
    uint32_t asker = 0, generation = 0;
    const Selection* selection = nullptr;
  };

  // Thread zero stands for all that have no choice of their own. Throws std::invalid_argument.
  void Choose(uint32_t thread, const Choice& choice);
  Detail Of(const Call& call, Node& node, Cache& cache);

 private:
  std::mutex mutex_;
  std::atomic<uint32_t> generation_ = 1;
  std::map<std::string, std::shared_ptr<Selection>> known_;
  std::map<uint32_t, const Selection*> by_thread_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_SELECTIONS_H_
