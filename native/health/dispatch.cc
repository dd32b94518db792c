#include <array>

#include "native/health/health.h"

namespace tfndbg {

// scan.cc, compiled once for each instruction set.
extern const Scanner scanner_avx512, scanner_avx2, scanner_baseline;

const Scanner* const* SupportedScanners() {
  static const auto scanners = [] {
    std::array<const Scanner*, 4> found{};
    auto next = found.begin();
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      *next++ = &scanner_avx512;
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) *next++ = &scanner_avx2;
    *next = &scanner_baseline;
    return found;
  }();
  return scanners.data();
}

}  // namespace tfndbg
