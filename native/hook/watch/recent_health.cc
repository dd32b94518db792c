#include "native/hook/watch/recent_health.h"

#include <cstring>

namespace tfndbg {

size_t RecentHealth::IndexOf(const Output& output) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t key = output.producer ^ reinterpret_cast<uintptr_t>(output.data);
  return key * kGoldenRatio >> (64 - kIndexBits);
}

void RecentHealth::Put(const Output& output, const Health& health) {
  Entry& entry = entries_[IndexOf(output)];
  // If another thread is writing here, it is already removing what this would have replaced.
  const uint64_t version = entry.version.fetch_or(1, std::memory_order_acquire);
  if (version & 1) return;
  const Contents contents = {output, health};
  uint64_t words[kWords];
  std::memcpy(words, &contents, sizeof words);
  for (size_t i = 0; i < kWords; ++i) entry.words[i].store(words[i], std::memory_order_release);
  entry.version.store(version + 2, std::memory_order_release);
}

std::optional<Health> RecentHealth::Find(const Output& output) const {
  const Entry& entry = entries_[IndexOf(output)];
  const uint64_t version = entry.version.load(std::memory_order_acquire);
  uint64_t words[kWords];
  for (size_t i = 0; i < kWords; ++i) words[i] = entry.words[i].load(std::memory_order_acquire);
  if (version & 1 || entry.version.load(std::memory_order_relaxed) != version) return std::nullopt;
  Contents contents;
  std::memcpy(&contents, words, sizeof words);
  if (std::memcmp(&contents.output, &output, sizeof output) != 0) return std::nullopt;
  return contents.health;
}

}  // namespace tfndbg
