#include "native/hook/nonfinite/bad_buffers.h"

#include <tuple>

namespace tfndbg {
namespace {

constexpr size_t kMostBadBuffers = 1 << 17;

auto BadCounts(const Health& health) {
  return std::tie(health.count, health.nan, health.neg_inf, health.pos_inf, health.min, health.max);
}

}  // namespace

BadBuffer* BadBuffers::Find(BufferId id) {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second.buffer;
}

BadBuffer* BadBuffers::Match(BufferId id, const Health& health, int64_t scope) {
  BadBuffer* buffer = Find(id);
  const bool same = buffer && !buffer->flows.empty() &&
                    (buffer->scope == 0 || buffer->scope == scope) &&
                    BadCounts(buffer->health) == BadCounts(health);
  return same ? buffer : nullptr;
}

void BadBuffers::Put(BufferId id, BadBuffer buffer) {
  if (entries_.size() >= kMostBadBuffers) {
    has_forgotten_ = true;
    absl::erase_if(entries_, [&](const auto& entry) {
      const bool old = clock_ - entry.second.age > kMostBadBuffers / 2;
      counts_[Bucket(entry.first)] -= old;
      return old;
    });
  }
  const bool added = entries_.insert_or_assign(id, Entry{std::move(buffer), ++clock_}).second;
  counts_[Bucket(id)] += added;
  any_ = true;
}

void BadBuffers::Erase(BufferId id) {
  counts_[Bucket(id)] -= entries_.erase(id);
  any_ = !entries_.empty();
}

}  // namespace tfndbg
