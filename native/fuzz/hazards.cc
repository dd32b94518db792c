#include "native/fuzz/hazards.h"

#include "native/fuzz/progress.h"
#include "native/fuzz/values.h"

namespace tfndbg::fuzz {

Hazards::Hazards(const Call& call) {
  const auto add = [&](uint64_t hash) { traits_.push_back(hash % Progress::kTraits); };
  add(std::hash<std::string>()(call.node->bytes));
  uint64_t ranks = 1;
  for (size_t slot = 0; slot < call.inputs.size(); ++slot) {
    const tf::Tensor& input = call.inputs[slot];
    const int size = std::min<int64_t>(input.NumElements(), 2);
    add(slot * 64 + std::min(input.dims(), kHighestRank) * 3 + size);
    if (const auto first = size ? IntegerAt(input, 0) : std::nullopt) {
      add(slot * 64 + 32 + (*first > 1000 ? 9 : std::clamp<int64_t>(*first, -1, 7) + 1));
    }
    ranks = ranks * 131 + input.dims() * 3 + size;
  }
  add(ranks * 2654435761u >> 8);
}

void Hazards::Starting() const {
  for (const uint16_t trait : traits_) ++progress().traits[trait].deaths;
}

void Hazards::Survived() const {
  for (const uint16_t trait : traits_) {
    --progress().traits[trait].deaths;
    ++progress().traits[trait].returns;
  }
}

bool Hazards::AreWorthIt(Random& random) const {
  uint64_t odds = 1;
  for (const uint16_t trait : traits_) {
    const auto [deaths, returns] = progress().traits[trait];
    // The more often a trait crashed, and the less often it returned, the rarer it is tried.
    odds =
        std::max(odds, 4 * deaths * deaths * deaths / (1 + deaths + returns) / (1 + returns / 8));
  }
  return random.Below(std::min<uint64_t>(odds, 5000)) == 0;
}

}  // namespace tfndbg::fuzz
