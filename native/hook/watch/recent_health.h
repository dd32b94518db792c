// The health of the latest outputs, so that a kernel which only passes one on need not scan it
// again. Takes no lock, and needs no TensorFlow.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_RECENT_HEALTH_H_
#define TFNDBG_NATIVE_HOOK_WATCH_RECENT_HEALTH_H_

#include <atomic>
#include <optional>

#include "native/health/health.h"

namespace tfndbg {

class RecentHealth {
 public:
  // An address alone would not do, since it is soon reused, perhaps for a constant that no kernel
  // has output. A producer that reuses one replaces its own entry before any consumer can run.
  struct Output {
    uint64_t producer;  // a hash of the node's name and graph, plus the output's slot
    int64_t step_id;
    const void* data;
    int64_t count;
  };

  // Below this many values, a scan is as quick as a look-up.
  static constexpr int64_t kFewestValues = 256;

  void Put(const Output& output, const Health& health);
  std::optional<Health> Find(const Output& output) const;

 private:
  struct Contents {
    Output output;
    Health health;
  };
  static constexpr size_t kWords = sizeof(Contents) / sizeof(uint64_t);
  struct alignas(64) Entry {
    std::atomic<uint64_t> version;  // odd while it is being written
    std::atomic<uint64_t> words[kWords];
  };
  static constexpr int kIndexBits = 10;
  static size_t IndexOf(const Output& output);

  Entry entries_[1 << kIndexBits] = {};
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_RECENT_HEALTH_H_
