#include "native/fuzz/values.h"

#include <cfloat>
#include <cmath>
#include <numeric>

#include "absl/algorithm/container.h"
#include "native/fuzz/constants.h"

namespace tfndbg::fuzz {
namespace {

constexpr size_t kLongestText = 64;
// Seeds for the formats that ops parse from strings.
constexpr const char* kTexts[] = {
    "",          "a",         "b",
    "ab",        "a b",       " ",
    ",",         "a,b",       "0",
    "1",         "-1",        "1.5",
    "1,2",       "%d",        "{}",
    ".*",        "(a)",       "\\1",
    "\xc3\xa9",  "\xff",      "UTF-8",
    "UTF-16-BE", "NHWC",      "NCHW",
    "SAME",      "VALID",     "a->a",
    "ab->ba",    "aa->a",     "ab,bc->ac",
    "a,a->",     "...a->...", "...ab,...bc->...ac",
    "YQ==",
};

template <typename T>
T& At(const tf::Tensor& tensor, int64_t index) {
  return static_cast<T*>(tensor.data())[index];
}

bool HoldsReals(tf::DataType type) {
  return type == tf::DT_HALF || type == tf::DT_BFLOAT16 || type == tf::DT_FLOAT ||
         type == tf::DT_DOUBLE || tf::DataTypeIsComplex(type);
}

void SetReal(tf::Tensor& tensor, int64_t index, double value) {
  switch (tensor.dtype()) {
    case tf::DT_HALF:
      At<Eigen::half>(tensor, index) = Eigen::half(float(value));
      break;
    case tf::DT_BFLOAT16:
      At<tf::bfloat16>(tensor, index) = tf::bfloat16(float(value));
      break;
    case tf::DT_FLOAT:
      At<float>(tensor, index) = value;
      break;
    case tf::DT_DOUBLE:
      At<double>(tensor, index) = value;
      break;
    case tf::DT_COMPLEX64:
      At<tf::complex64>(tensor, index) = value;
      break;
    default:
      At<tf::complex128>(tensor, index) = value;
  }
}

// For any dtype. The 8-bit floats and the quantized types take the integer's low bytes.
void SetInteger(tf::Tensor& tensor, int64_t index, int64_t value) {
  if (HoldsReals(tensor.dtype())) return SetReal(tensor, index, value);
  if (tensor.dtype() == tf::DT_STRING) {
    At<tf::tstring>(tensor, index) = absl::StrCat(value);
    return;
  }
  if (tensor.dtype() == tf::DT_BOOL) value &= 1;
  const int size = tf::DataTypeSize(tensor.dtype());
  memcpy(&At<char>(tensor, index * size), &value, size);
}

int64_t HugeInteger(Random& random) {
  const uint64_t power = uint64_t{1} << random.OneOf({7, 8, 15, 16, 16, 30, 31, 31, 32, 62, 63});
  const uint64_t near = power + random.Between(-1, 1);
  return random.Percent(25) ? -near : near;
}

std::vector<int64_t> Integers(int64_t count, absl::Span<const tf::Tensor> others, Random& random) {
  const Dims like = others.empty() ? Dims{} : DimsOf(random.Among(others));
  const int64_t rank = like.size(), size = rank ? random.Among(like) : AnyDim(random);
  const int64_t limit = random.OneOf<int64_t>({size, rank ? like[0] : size, rank, 3});
  std::vector<int64_t> values(count);
  const auto fill = [&](auto value_at) {
    for (int64_t i = 0; i < count; ++i) values[i] = value_at(i);
  };
  switch (random.Below(10)) {
    case 0:
      break;
    case 1:
      absl::c_fill(values, random.OneOf<int64_t>({1, 1, 2, -1}));
      break;
    case 2:
      absl::c_fill(values, size);
      break;
    case 3:
      absl::c_iota(values, 0);
      break;
    case 4:
      absl::c_iota(values, 0);
      for (int64_t i = 1; i < count; ++i) std::swap(values[i], values[random.Below(i + 1)]);
      break;
    case 5:
      fill([&](int64_t i) { return rank ? like[i % rank] : size; });
      break;
    case 6:
      fill([&](int64_t) { return random.Below(limit); });
      break;
    case 7:
      fill([&](int64_t) { return random.Below(limit); });
      absl::c_sort(values);
      break;
    // Values like a pooling window, or like a ragged tensor's row splits.
    case 8:
      fill([&](int64_t i) { return i == 0 || i == count - 1 ? 1 : limit; });
      if (count > 1 && random.Percent(50)) fill([&](int64_t i) { return i * limit / (count - 1); });
      break;
    default:
      fill([&](int64_t) { return random.Between(-2, 5); });
  }
  return values;
}

}  // namespace

std::optional<int64_t> IntegerAt(const tf::Tensor& tensor, int64_t index) {
  switch (tensor.dtype()) {
    case tf::DT_INT8:
      return At<int8_t>(tensor, index);
    case tf::DT_INT16:
      return At<int16_t>(tensor, index);
    case tf::DT_INT32:
      return At<int32_t>(tensor, index);
    case tf::DT_INT64:
      return At<int64_t>(tensor, index);
    default:
      return std::nullopt;
  }
}

int64_t NextInteger(int64_t value, Random& random) {
  if (random.Dares(12)) return HugeInteger(random);
  if (random.Percent(20)) {
    const int64_t constant = ComparedConstant(random);
    if ((constant > -10000 && constant < 10000) || random.Dares(50)) return constant;
  }
  if (random.Percent(40)) return uint64_t(value) + random.OneOf({-1, 1});
  return random.Percent(85) ? random.Between(-2, 5) : random.Between(-9, 70);
}

double AnyReal(Random& random) {
  if (random.Dares(5)) return random.OneOf<double>({FLT_MAX, -FLT_MAX, DBL_MAX, 3e9, 1e19, 65504});
  if (random.Percent(10)) return random.OneOf<double>({NAN, INFINITY, -INFINITY, -0.0, 1e-42});
  return random.Percent(50) ? random.Between(-2, 3) : random.Between(-100, 300) / 200.0;
}

std::string NextText(std::string text, Random& random) {
  if (random.Percent(25)) return SourceWord(random);
  if (random.Percent(50)) return random.Among(kTexts);
  if (random.Percent(15)) return (text + random.Among(kTexts)).substr(0, kLongestText);
  const size_t size = std::max<size_t>(text.size(), 1), room = std::max(size, kLongestText);
  text.resize(room);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, room));
  return text;
}

tf::Tensor NewTensor(tf::DataType type, const Dims& dims, absl::Span<const tf::Tensor> others,
                     Random& random) {
  tf::Tensor tensor(type, ShapeOf(dims));
  const int64_t count = tensor.NumElements();
  if (type == tf::DT_STRING) {
    for (int64_t i = 0; i < count; ++i) At<tf::tstring>(tensor, i) = random.Among(kTexts);
  } else if (HoldsReals(type) && random.Percent(75)) {
    const int64_t lowest = random.OneOf({-100, 1}), highest = random.OneOf({100, 400});
    for (int64_t i = 0; i < count; ++i) SetReal(tensor, i, random.Between(lowest, highest) / 100.0);
  } else {
    const std::vector<int64_t> values = Integers(count, others, random);
    for (int64_t i = 0; i < count; ++i) SetInteger(tensor, i, values[i]);
  }
  return tensor;
}

tf::Tensor Converted(const tf::Tensor& tensor, tf::DataType type, const Dims& dims,
                     Random& random) {
  const int64_t before = tensor.NumElements();
  if (before == 0 || (type != tensor.dtype() && !IntegerAt(tensor, 0))) {
    return NewTensor(type, dims, {}, random);
  }
  tf::Tensor result(type, ShapeOf(dims));
  const int64_t count = result.NumElements(), size = tf::DataTypeSize(type);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t from = i * before / count;
    if (type != tensor.dtype()) {
      SetInteger(result, i, *IntegerAt(tensor, from));
    } else if (type == tf::DT_STRING) {
      At<tf::tstring>(result, i) = At<tf::tstring>(tensor, from);
    } else {
      memcpy(&At<char>(result, i * size), &At<char>(tensor, from * size), size);
    }
  }
  return result;
}

void ChangeElement(tf::Tensor& tensor, Random& random) {
  const int64_t count = tensor.NumElements();
  if (count == 0) return;
  const int64_t index =
      random.OneOf<int64_t>({0, count - 1, random.Below(count), random.Below(count)});
  if (tensor.dtype() == tf::DT_STRING) {
    At<tf::tstring>(tensor, index) = NextText(At<tf::tstring>(tensor, index), random);
  } else if (HoldsReals(tensor.dtype())) {
    SetReal(tensor, index, AnyReal(random));
    if (tf::DataTypeIsComplex(tensor.dtype()) && random.Percent(50)) {
      if (tensor.dtype() == tf::DT_COMPLEX64)
        At<tf::complex64>(tensor, index).imag(AnyReal(random));
      else
        At<tf::complex128>(tensor, index).imag(AnyReal(random));
    }
  } else {
    SetInteger(tensor, index, NextInteger(IntegerAt(tensor, index).value_or(0), random));
  }
}

void ReplaceSize(tf::Tensor& tensor, int64_t from, int64_t to) {
  for (int64_t i = 0; tensor.NumElements() <= kHighestRank && i < tensor.NumElements(); ++i) {
    if (IntegerAt(tensor, i) == from) SetInteger(tensor, i, to);
  }
}

}  // namespace tfndbg::fuzz
