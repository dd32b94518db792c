// Counts and moments of a buffer of numbers. Depends on neither TensorFlow nor Python.
#ifndef TFNDBG_NATIVE_HEALTH_HEALTH_H_
#define TFNDBG_NATIVE_HEALTH_HEALTH_H_

#include <stddef.h>
#include <stdint.h>

namespace tfndbg {

enum class Element {
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUint8,
  kUint16,
  kUint32,
  kUint64,
  kBool,
};

// The six classes add up to `count`. The moments are over the finite values; where there is none,
// min is +inf, max is -inf and the others are NaN. A complex number stands for its magnitude.
struct Health {
  int64_t count, nan, neg_inf, negative, zero, positive, pos_inf;
  double min, max, mean, variance;
};

// The scan as compiled for one instruction set.
struct Scanner {
  const char* name;
  Health (*scan)(Element element, const void* data, size_t count);
  bool (*all_finite)(Element element, const void* data, size_t count);
};

// The scanners that this CPU can run, fastest first, ending in a null.
const Scanner* const* SupportedScanners();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HEALTH_HEALTH_H_
