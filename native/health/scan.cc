// Compiled once for each instruction set, which SCAN_TARGET names. It uses no standard library
// template: the linker could keep the AVX-512 copy of one and hand it to every other caller.
#include "native/health/health.h"

#ifndef SCAN_VECTOR_BYTES
#error "define SCAN_TARGET and SCAN_VECTOR_BYTES"
#endif

namespace tfndbg {
namespace {

constexpr size_t kVectorBytes = SCAN_VECTOR_BYTES;
// Small enough to stay in the cache for a second pass, and to bound the sums' rounding error.
constexpr size_t kChunk = 8192;
// Values that are widened first go through a buffer on the stack.
constexpr size_t kWidenedChunk = 2048;
constexpr size_t kPrefetchBytes = 4096;
constexpr double kInf = __builtin_inf();
constexpr double kLargest = __DBL_MAX__;

template <typename T, size_t kLanes = kVectorBytes / sizeof(T)>
using Vector = T __attribute__((ext_vector_type(kLanes)));

template <typename To, typename From>
To Load(const From* source) {
  To value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <typename T>
T Opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Kernels run with denormals flushed to zero, which would miscount them. Restoring the register
// also hides our floating-point flags from the program.
class IeeeArithmetic {
 public:
  IeeeArithmetic() : saved_(__builtin_ia32_stmxcsr()) { __builtin_ia32_ldmxcsr(kPowerOnState); }
  ~IeeeArithmetic() { __builtin_ia32_ldmxcsr(saved_); }

 private:
  static constexpr unsigned kPowerOnState = 0x1f80;
  const unsigned saved_;
};

// The sums are over (value - pivot), where the pivot is one of the chunk's values. A large common
// offset then cancels before it is squared.
struct ChunkSums {
  int64_t nan, neg_inf, pos_inf, negative, zero;
  double min, max;
  long double sum, squares;
};

// Lanes past the end, and with kMasked those that are not finite, are given the pivot's value.
// That leaves min, max and the sums as they are, so only the pivot's class needs correcting.
template <bool kMasked, typename T>
ChunkSums SumChunk(const T* values, size_t count, T pivot) {
  using V = Vector<T>;
  using Mask = decltype(V() < V());
  using Doubles = Vector<double>;
  constexpr size_t kLanes = sizeof(V) / sizeof(T);
  constexpr size_t kHalves = sizeof(double) / sizeof(T);

  V min = pivot, max = pivot;
  Mask negative = 0, zero = 0, nan = 0, neg_inf = 0, pos_inf = 0;
  Doubles sum[kHalves] = {}, squares[kHalves] = {};
  // AVX-512 has a masked add, but the compiler emits it only if the increment is not a constant.
  const Mask one = kVectorBytes == 64 ? Opaque(1) : 1;
  auto tally = [&](Mask & counts, Mask holds) __attribute__((always_inline)) {
    counts = holds ? counts + one : counts;
  };
  auto add = [&](const T* lanes) __attribute__((always_inline)) {
    V v = Load<V>(lanes);
    if constexpr (kMasked) {
      tally(nan, v != v);
      tally(neg_inf, v == T(-kInf));
      tally(pos_inf, v == T(kInf));
      v = __builtin_elementwise_abs(v) < T(kInf) ? v : V(pivot);
    }
    min = min < v ? min : v;
    max = max > v ? max : v;
    tally(negative, v < T(0));
    tally(zero, v == T(0));
    // Widening straight from memory needs no shuffle, so the compiler must not reuse `v`.
    const T* source = kMasked ? reinterpret_cast<const T*>(&v) : Opaque(lanes);
    for (size_t half = 0; half < kHalves; ++half) {
      const auto narrow = Load<Vector<T, kLanes / kHalves>>(source + half * kLanes / kHalves);
      const Doubles distance = __builtin_convertvector(narrow, Doubles) - double(pivot);
      sum[half] += distance;
      squares[half] += distance * distance;
    }
  };

  size_t done = 0;
#pragma unroll 2
  for (; done + kLanes <= count; done += kLanes) {
    __builtin_prefetch(reinterpret_cast<const char*>(values + done) + kPrefetchBytes);
    add(values + done);
  }
  if (done < count) {
    T tail[kLanes];
    for (size_t lane = 0; lane < kLanes; ++lane) {
      tail[lane] = done + lane < count ? values[done + lane] : pivot;
    }
    add(tail);
    done += kLanes;
  }

  double total = 0, total_squares = 0;
  for (size_t half = 0; half < kHalves; ++half) {
    for (size_t lane = 0; lane < kLanes / kHalves; ++lane) {
      total += sum[half][lane];
      total_squares += squares[half][lane];
    }
  }
  ChunkSums sums = {__builtin_reduce_add(nan),
                    __builtin_reduce_add(neg_inf),
                    __builtin_reduce_add(pos_inf),
                    __builtin_reduce_add(negative),
                    __builtin_reduce_add(zero),
                    __builtin_reduce_min(min),
                    __builtin_reduce_max(max),
                    total,
                    total_squares};
  const int64_t stand_ins = done - count + sums.nan + sums.neg_inf + sums.pos_inf;
  if (pivot < 0) sums.negative -= stand_ins;
  if (pivot == 0) sums.zero -= stand_ins;
  return sums;
}

// Merges chunks with Chan's parallel variance formula. A long double holds any double's square.
class Totals {
 public:
  template <typename T>
  void Add(const T* values, size_t count) {
    health_.count += count;
    for (; count > 0 && !__builtin_isfinite(*values); ++values, --count) {
      ++(*values > 0 ? health_.pos_inf : *values < 0 ? health_.neg_inf : health_.nan);
    }
    if (count == 0) return;
    const T pivot = *values;

    // Try the fast path for finite values, unless the previous chunk had a NaN or an infinity. Such
    // a value makes the sums non-finite, and the chunk is then scanned again with masking.
    ChunkSums sums;
    if (!masked_) sums = SumChunk<false>(values, count, pivot);
    if (masked_ || !__builtin_isfinite(sums.squares)) sums = SumChunk<true>(values, count, pivot);
    if (!__builtin_isfinite(sums.squares)) SumHugeValues(values, count, pivot, sums);

    const int64_t finite = count - sums.nan - sums.neg_inf - sums.pos_inf;
    masked_ = finite != static_cast<int64_t>(count);
    Merge(sums, finite, pivot);
  }

  Health Finish() {
    health_.positive = finite_ - health_.negative - health_.zero;
    health_.mean = finite_ ? mean_ : __builtin_nan("");
    health_.variance = finite_ ? deviation_ / finite_ : __builtin_nan("");
    return health_;
  }

 private:
  template <typename T>
  static void SumHugeValues(const T* values, size_t count, long double pivot, ChunkSums& sums) {
    sums.sum = sums.squares = 0;
    for (size_t i = 0; i < count; ++i) {
      if (!__builtin_isfinite(values[i])) continue;
      const long double distance = values[i] - pivot;
      sums.sum += distance;
      sums.squares += distance * distance;
    }
  }

  void Merge(const ChunkSums& sums, int64_t finite, long double pivot) {
    health_.nan += sums.nan;
    health_.neg_inf += sums.neg_inf;
    health_.pos_inf += sums.pos_inf;
    health_.negative += sums.negative;
    health_.zero += sums.zero;
    if (sums.min < health_.min) health_.min = sums.min;
    if (sums.max > health_.max) health_.max = sums.max;

    const long double offset = sums.sum / finite;
    const long double deviation = sums.squares - offset * sums.sum;
    const long double gap = (pivot - mean_) + offset;
    const long double share = static_cast<long double>(finite) / (finite_ + finite);
    deviation_ += (deviation > 0 ? deviation : 0) + gap * gap * share * finite_;
    mean_ += gap * share;
    finite_ += finite;
  }

  Health health_ = {0, 0, 0, 0, 0, 0, 0, kInf, -kInf, 0, 0};
  int64_t finite_ = 0;
  long double mean_ = 0, deviation_ = 0;
  bool masked_ = false;
};

// Most tensors of a graph loop or an optimiser are scalars.
Health OfScalar(double value) {
  const bool finite = __builtin_isfinite(value);
  const double none = __builtin_nan("");
  return {1,
          value != value,
          value == -kInf,
          finite && value < 0,
          value == 0,
          finite && value > 0,
          value == kInf,
          finite ? value : kInf,
          finite ? value : -kInf,
          finite ? value : none,
          finite ? 0 : none};
}

template <typename T>
Health ScanInPlace(const void* data, size_t count) {
  if (count == 1) return OfScalar(*static_cast<const T*>(data));
  Totals totals;
  for (size_t done = 0; done < count; done += kChunk) {
    totals.Add(static_cast<const T*>(data) + done, count - done < kChunk ? count - done : kChunk);
  }
  return totals.Finish();
}

// Every other type is widened to float or double, a chunk at a time.
template <typename Stored, auto kWiden>
Health ScanWidened(const void* data, size_t count) {
  const Stored* stored = static_cast<const Stored*>(data);
  if (count == 1) return OfScalar(kWiden(*stored));
  alignas(kVectorBytes) decltype(kWiden(*stored)) widened[kWidenedChunk];
  Totals totals;
  for (size_t done = 0; done < count; done += kWidenedChunk) {
    const size_t size = count - done < kWidenedChunk ? count - done : kWidenedChunk;
    for (size_t i = 0; i < size; ++i) widened[i] = kWiden(stored[done + i]);
    totals.Add(widened, size);
  }
  return totals.Finish();
}

template <typename Wide, typename Stored>
Wide Cast(Stored value) {
  return value;
}

template <typename Stored, typename Wide>
Health ScanIntegers(const void* data, size_t count) {
  return ScanWidened<Stored, Cast<Wide, Stored>>(data, count);
}

float FromBool(uint8_t byte) { return byte != 0; }

float FromBfloat16(uint16_t bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); }

float FromFloat16(uint16_t bits) {
  const int32_t magnitude = bits & 0x7fff;
  const int32_t rebias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  const float normal = __builtin_bit_cast(float, (magnitude << 13) + (rebias << 23));
  const float value = magnitude < 0x400 ? magnitude * 0x1p-24f : normal;
  return __builtin_bit_cast(float, __builtin_bit_cast(uint32_t, value) | (bits & 0x8000u) << 16);
}

template <typename T>
struct Complex {
  T real, imaginary;
};

double FromComplex64(Complex<float> z) {
  const double real = z.real, imaginary = z.imaginary;
  return __builtin_sqrt(real * real + imaginary * imaginary);
}

double FromComplex128(Complex<double> z) {
  const double a = __builtin_fabs(z.real), b = __builtin_fabs(z.imaginary);
  const double large = a > b ? a : b, small = a > b ? b : a;
  const double ratio = large > 0 ? small / large : 0;
  const double magnitude = large * __builtin_sqrt(1 + ratio * ratio);
  // Finite parts make a finite number, even where its magnitude overflows.
  return a < kInf && b < kInf ? (magnitude < kLargest ? magnitude : kLargest) : a + b;
}

Health Scan(Element element, const void* data, size_t count) {
  using Function = Health (*)(const void*, size_t);
  // In the order of Element.
  static constexpr Function kScans[] = {
      ScanWidened<uint16_t, FromFloat16>,
      ScanWidened<uint16_t, FromBfloat16>,
      ScanInPlace<float>,
      ScanInPlace<double>,
      ScanWidened<Complex<float>, FromComplex64>,
      ScanWidened<Complex<double>, FromComplex128>,
      ScanIntegers<int8_t, float>,
      ScanIntegers<int16_t, float>,
      ScanIntegers<int32_t, double>,
      ScanIntegers<int64_t, double>,
      ScanIntegers<uint8_t, float>,
      ScanIntegers<uint16_t, float>,
      ScanIntegers<uint32_t, double>,
      ScanIntegers<uint64_t, double>,
      ScanWidened<uint8_t, FromBool>,
  };
  IeeeArithmetic exact;
  return kScans[static_cast<int>(element)](data, count);
}

// A value is not finite when its exponent has every bit set.
template <typename Bits>
bool ExponentsBelow(Bits exponent, const void* data, size_t count) {
  const Bits* words = static_cast<const Bits*>(data);
  Bits largest = 0;
  for (size_t i = 0; i < count; ++i) {
    const Bits bits = words[i] & exponent;
    largest = bits > largest ? bits : largest;
  }
  return largest != exponent;
}

bool AllFinite(Element element, const void* data, size_t count) {
  constexpr int32_t kFloat32Exponent = 0x7f800000;
  constexpr int64_t kFloat64Exponent = 0x7ff0000000000000;
  switch (element) {
    case Element::kFloat16:
      return ExponentsBelow<int16_t>(0x7c00, data, count);
    case Element::kBfloat16:
      return ExponentsBelow<int16_t>(0x7f80, data, count);
    case Element::kFloat32:
      return ExponentsBelow(kFloat32Exponent, data, count);
    case Element::kFloat64:
      return ExponentsBelow(kFloat64Exponent, data, count);
    case Element::kComplex64:
      return ExponentsBelow(kFloat32Exponent, data, 2 * count);
    case Element::kComplex128:
      return ExponentsBelow(kFloat64Exponent, data, 2 * count);
    default:
      return true;
  }
}

}  // namespace

#define SCAN_DEFINE_EXPANDED(target) \
  extern const Scanner scanner_##target = {#target, Scan, AllFinite}
#define SCAN_DEFINE(target) SCAN_DEFINE_EXPANDED(target)
SCAN_DEFINE(SCAN_TARGET);

}  // namespace tfndbg
