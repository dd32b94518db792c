// The mutator's only source of randomness, so that libFuzzer's seed decides a whole run.
#ifndef TFNDBG_NATIVE_FUZZ_RANDOM_H_
#define TFNDBG_NATIVE_FUZZ_RANDOM_H_

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>

// libFuzzer's own mutation of bytes.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace tfndbg::fuzz {

class Random {
 public:
  Random(unsigned seed, uint64_t caution) : engine_(seed), caution_(caution) { engine_(); }

  int64_t Below(int64_t limit) { return limit > 1 ? engine_() % limit : 0; }
  int64_t Between(int64_t low, int64_t high) { return low + Below(high - low + 1); }
  bool Percent(int chance) { return Below(100) < chance; }
  // Whether to try a huge value, which risks a timeout or a repeated crash. Rarer with `caution`.
  bool Dares(int chance) { return Percent(chance) && Below(1 + caution_) == 0; }

  template <typename Items>
  const auto& Among(const Items& items) {
    return *std::next(std::begin(items), Below(std::size(items)));
  }
  template <typename T>
  T OneOf(std::initializer_list<T> items) {
    return Among(items);
  }

 private:
  std::minstd_rand engine_;
  const uint64_t caution_;
};

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_RANDOM_H_
