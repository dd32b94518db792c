// Totals of the tensors that went from one device to another.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_COPIES_H_
#define TFNDBG_NATIVE_HOOK_WATCH_COPIES_H_

#include <map>
#include <mutex>
#include <string>

#include "native/hook/watch/nodes.h"

namespace tfndbg {

class Copies {
 public:
  explicit Copies(Journal& journal) : journal_(journal) {}

  // Counts what a graph's _Send sends, and what an eager op was given from another device.
  void After(const Call& call, const Node& node);
  // `node` is the kernel that sent or took the tensor, or zero.
  void Add(uint32_t node, const CallSite* site, std::string_view from, std::string_view to,
           uint64_t bytes);

 private:
  Journal& journal_;
  std::mutex mutex_;
  std::map<std::tuple<uint32_t, const CallSite*, std::string, std::string>, CopyRecord*> records_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_COPIES_H_
