// Each scanner that this CPU can run, against a plain loop over seeded random buffers.
#include <sys/mman.h>
#include <xmmintrin.h>

#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <random>

#include "native/health/health.h"
#include "tests/native/check.h"

namespace tfndbg::test {
namespace {

constexpr int kSeeds = 200;
constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kLargest = std::numeric_limits<double>::max();

using Random = std::mt19937_64;

struct Float16 {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

// The number that an element stands for.
template <typename T>
double Value(T element) {
  return element;
}

double Decode(uint16_t bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1, exponent = (bits & 0x7fff) >> fraction_bits;
  const double fraction = std::ldexp(bits % (1 << fraction_bits), -fraction_bits);
  double value = std::ldexp(1 + fraction, exponent - top / 2);
  if (exponent == 0) value = std::ldexp(fraction, 1 - top / 2);
  if (exponent == top) value = fraction == 0 ? kInf : NAN;
  return bits & 0x8000 ? -value : value;
}
double Value(Float16 element) { return Decode(element.bits, 10); }
double Value(Bfloat16 element) { return Decode(element.bits, 7); }

template <typename T>
double Value(std::complex<T> z) {
  if (std::isnan(z.real()) || std::isnan(z.imag())) return NAN;
  if (std::isinf(z.real()) || std::isinf(z.imag())) return kInf;
  return std::min(std::hypot(double{z.real()}, double{z.imag()}), kLargest);
}

Health NaiveHealth(const std::vector<double>& values) {
  Health health = {static_cast<int64_t>(values.size()), 0, 0, 0, 0, 0, 0, kInf, -kInf};
  long double sum = 0, squares = 0;
  for (double value : values) {
    if (std::isnan(value)) {
      ++health.nan;
    } else if (std::isinf(value)) {
      ++(value < 0 ? health.neg_inf : health.pos_inf);
    } else {
      ++(value < 0 ? health.negative : value > 0 ? health.positive : health.zero);
      health.min = std::min(health.min, value);
      health.max = std::max(health.max, value);
      sum += value;
    }
  }
  const int64_t finite = health.negative + health.zero + health.positive;
  const long double mean = sum / finite;
  for (double value : values) {
    if (std::isfinite(value)) squares += (value - mean) * (value - mean);
  }
  health.mean = mean;
  health.variance = squares / finite;
  return health;
}

#define CHECK_NEAR(found, expected, tolerance)                                             \
  if (!(std::abs(found - expected) <= (tolerance) + std::numeric_limits<double>::min()) && \
      !(std::isnan(found) && std::isnan(expected)))                                        \
  CHECK_EQ(found, expected)

// `rounding` is the relative error that taking an element's value may have.
void CheckSame(const Health& found, const Health& expected, double rounding) {
  CHECK_EQ(found.count, expected.count);
  CHECK_EQ(found.nan, expected.nan);
  CHECK_EQ(found.neg_inf, expected.neg_inf);
  CHECK_EQ(found.negative, expected.negative);
  CHECK_EQ(found.zero, expected.zero);
  CHECK_EQ(found.positive, expected.positive);
  CHECK_EQ(found.pos_inf, expected.pos_inf);
  CHECK_NEAR(found.min, expected.min, rounding * std::abs(expected.min));
  CHECK_NEAR(found.max, expected.max, rounding * std::abs(expected.max));
  const long double scale = std::max(std::abs(expected.min), std::abs(expected.max));
  CHECK_NEAR(found.mean, expected.mean, 1e-12 * scale);
  // Relative to the variance itself, which a large common offset must not drown.
  const long double error = (rounding + 1e-15) * scale;
  CHECK_NEAR(found.variance, expected.variance,
             1e-8 * expected.variance + error * (error + 2 * std::sqrt(expected.variance)));
}

template <typename T>
T AnyBits(Random& random) {
  const uint64_t bits[] = {random(), random()};
  T element;
  std::memcpy(&element, bits, sizeof element);
  return element;
}

template <>
bool AnyBits(Random& random) {
  return random() % 2;
}

// Zeros, infinities, a NaN and the ends of the type's range.
template <typename T>
T Extreme(Random& random) {
  if constexpr (std::is_arithmetic_v<T>) {
    using Limits = std::numeric_limits<T>;
    const T extremes[] = {0, Limits::infinity(), Limits::quiet_NaN(), Limits::max(),
                          Limits::denorm_min()};
    const T extreme = extremes[random() % std::size(extremes)];
    return random() % 2 ? extreme : -extreme;
  } else if constexpr (sizeof(T) == 2) {
    const uint16_t extremes[] = {0, 1, 0x7bff, 0x7c00, 0x7c01, 0x7f7f, 0x7f80, 0x7f81};
    return {static_cast<uint16_t>(extremes[random() % std::size(extremes)] | random() % 2 << 15)};
  } else {
    return {Extreme<typename T::value_type>(random), Extreme<typename T::value_type>(random)};
  }
}

// Lengths gather around the ends of a vector and of a chunk. The elements are any bits, or one
// value with its last bits changed; from none to all of them are then made extreme.
template <typename T>
std::vector<T> RandomElements(Random& random) {
  const size_t lengths[] = {random() % 3, random() % 70, 2047 + random() % 3, random() % 7000};
  const size_t length = lengths[random() % 4], extremes[] = {0, 1, length / 50, length * 8};
  const bool clustered = random() % 2 && sizeof(T) > 1;
  std::vector<T> elements(length, AnyBits<T>(random));
  for (size_t index = 0; index < length; ++index) {
    T element = clustered ? T(elements[index]) : AnyBits<T>(random);
    if (clustered) *reinterpret_cast<uint8_t*>(&element) = random();
    elements[index] = element;
  }
  for (size_t left = extremes[random() % 4]; left > 0 && length > 0; --left) {
    elements[random() % length] = Extreme<T>(random);
  }
  return elements;
}

// A buffer that ends here is followed by a page that faults.
char* GuardedEnd() {
  constexpr size_t kBytes = 1 << 20;
  static char* const end = [] {
    void* pages = mmap(nullptr, 2 * kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_EQ(mprotect(pages, kBytes, PROT_READ | PROT_WRITE), 0);
    return static_cast<char*>(pages) + kBytes;
  }();
  return end;
}

template <typename T>
void CheckAgainstALoop(Element element, double rounding = 0) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Random random(seed);
    const std::vector<T> elements = RandomElements<T>(random);
    T* const data = reinterpret_cast<T*>(GuardedEnd()) - elements.size();
    std::copy(elements.begin(), elements.end(), data);
    std::vector<double> values;
    for (T each : elements) values.push_back(Value(each));
    const Health expected = NaiveHealth(values);

    for (auto* scanner = SupportedScanners(); *scanner; ++scanner) {
      current_case =
          __PRETTY_FUNCTION__ + (", seed " + std::to_string(seed)) + ", " + (*scanner)->name;
      CheckSame((*scanner)->scan(element, data, values.size()), expected, rounding);
      CHECK_EQ((*scanner)->all_finite(element, data, values.size()),
               expected.nan + expected.neg_inf + expected.pos_inf == 0);
    }
  }
}

TEST(TheBaselineIsAlwaysThereAndComesLast) {
  std::string last;
  for (auto* scanner = SupportedScanners(); *scanner; ++scanner) last = (*scanner)->name;
  CHECK_EQ(last, "baseline");
}

TEST(FloatsAgreeWithALoop) {
  CheckAgainstALoop<Float16>(Element::kFloat16);
  CheckAgainstALoop<Bfloat16>(Element::kBfloat16);
  CheckAgainstALoop<float>(Element::kFloat32);
  CheckAgainstALoop<double>(Element::kFloat64);
}

TEST(ComplexNumbersAgreeWithALoop) {
  CheckAgainstALoop<std::complex<float>>(Element::kComplex64, 1e-15);
  CheckAgainstALoop<std::complex<double>>(Element::kComplex128, 1e-15);
}

TEST(IntegersAgreeWithALoop) {
  CheckAgainstALoop<int8_t>(Element::kInt8);
  CheckAgainstALoop<int16_t>(Element::kInt16);
  CheckAgainstALoop<int32_t>(Element::kInt32);
  CheckAgainstALoop<int64_t>(Element::kInt64);
  CheckAgainstALoop<uint8_t>(Element::kUint8);
  CheckAgainstALoop<uint16_t>(Element::kUint16);
  CheckAgainstALoop<uint32_t>(Element::kUint32);
  CheckAgainstALoop<uint64_t>(Element::kUint64);
  CheckAgainstALoop<bool>(Element::kBool);
}

TEST(CountsDenormalsInAKernelsModeAndLeavesThatModeAlone) {
  constexpr unsigned kDefault = 0x1f80, kFlushingDenormals = kDefault | 0x8040;
  const float values[] = {1e-45f, -1e-45f, NAN, INFINITY};
  for (auto* scanner = SupportedScanners(); *scanner; ++scanner) {
    _mm_setcsr(kFlushingDenormals);
    const Health health = (*scanner)->scan(Element::kFloat32, values, std::size(values));
    CHECK_EQ(_mm_getcsr(), kFlushingDenormals);
    _mm_setcsr(kDefault);
    CHECK(health.positive == 1 && health.negative == 1);
  }
}

TEST(ThreadsDoNotShareScratchMemory) {
  OnManyThreads([](int thread) {
    const std::vector<int16_t> values(100'000, thread);
    for (int round = 0; round < 100; ++round) {
      const Health health = SupportedScanners()[0]->scan(Element::kInt16, values.data(), 100'000);
      CHECK(health.min == thread && health.max == thread);
    }
  });
}

}  // namespace
}  // namespace tfndbg::test
