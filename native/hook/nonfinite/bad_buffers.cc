#include "native/hook/nonfinite/bad_buffers.h"

#include <tuple>

namespace tfndbg {
namespace {

constexpr size_t kMostBadBuffers = 1 << 15;

auto BadCounts(const Health& health) {
  return std::tie(health.count, health.nan, health.neg_inf, health.pos_inf, health.min, health.max);
}

}  // namespace

BadBuffer* BadBuffers::Find(const void* address) {
  const auto found = entries_.find(address);
  return found == entries_.end() ? nullptr : &found->second.buffer;
}

BadBuffer* BadBuffers::Match(const void* address, const Health& health, int64_t scope) {
  BadBuffer* buffer = Find(address);
  const bool same = buffer && !buffer->flows.empty() &&
                    (buffer->scope == 0 || buffer->scope == scope) &&
                    BadCounts(buffer->health) == BadCounts(health);
  return same ? buffer : nullptr;
}

void BadBuffers::Put(const void* address, BadBuffer buffer) {
  if (entries_.size() >= kMostBadBuffers) {
    absl::erase_if(entries_, [&](const auto& entry) {
      const bool old = clock_ - entry.second.age > kMostBadBuffers / 2;
      counts_[Bucket(entry.first)] -= old;
      return old;
    });
  }
  const bool added = entries_.insert_or_assign(address, Entry{std::move(buffer), ++clock_}).second;
  counts_[Bucket(address)] += added;
  any_ = true;
}

void BadBuffers::Erase(const void* address) {
  counts_[Bucket(address)] -= entries_.erase(address);
  any_ = !entries_.empty();
}

}  // namespace tfndbg
