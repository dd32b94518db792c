// How a probe prints a value. TensorFlow's types are detected by their members, without including
// their headers, so that a probe can be placed in any of those headers.
#ifndef TFNDBG_NATIVE_PROBE_VALUES_H_
#define TFNDBG_NATIVE_PROBE_VALUES_H_

#include <complex>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tensorflow {
class Tensor;
}
namespace Eigen {
struct half;
struct bfloat16;
}  // namespace Eigen

namespace tfndbg {

struct ProbeSite {
  const char* file;
  int line;
  bool spent;
  int64_t skip;
  int64_t fired;
};

// Counts a firing against the limit, if there is one. A true result must be followed by Emit.
bool Admit(ProbeSite& site, int64_t first, int64_t every);
// Replaces each "{}" with a value, and sends the line to the terminal and the recording.
void Emit(const ProbeSite& site, std::string_view format,
          std::initializer_list<std::string> values);

constexpr int kShownValues = 8;

std::string ShowTensor(const tensorflow::Tensor& tensor);
// `dtype` is a name that TensorFlow knows, such as "float".
std::string ShowArray(const char* dtype, const std::vector<int64_t>& shape, const void* data);
std::string ShowFloat(double value, bool single);

template <typename T>
constexpr const char* DtypeOf() {
  using std::is_same_v;
  if constexpr (is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_integral_v<T>) {
    constexpr const char* kNames[][2] = {
        {"uint8", "int8"}, {"uint16", "int16"}, {"uint32", "int32"}, {"uint64", "int64"}};
    return sizeof(T) > 8 ? nullptr : kNames[__builtin_ctz(sizeof(T))][std::is_signed_v<T>];
  } else {
    return is_same_v<T, float>                  ? "float"
           : is_same_v<T, double>               ? "double"
           : is_same_v<T, Eigen::half>          ? "half"
           : is_same_v<T, Eigen::bfloat16>      ? "bfloat16"
           : is_same_v<T, std::complex<float>>  ? "complex64"
           : is_same_v<T, std::complex<double>> ? "complex128"
                                                : nullptr;
  }
}

template <template <typename> typename Use, typename T, typename = void>
constexpr bool kAllows = false;
template <template <typename> typename Use, typename T>
constexpr bool kAllows<Use, T, std::void_t<Use<const T&>>> = true;

template <typename T>
using EigenTensor = decltype(std::declval<T>().dimensions(), std::declval<T>().data()[0]);
template <typename T>
using DebugString = decltype(std::declval<T>().DebugString());
template <typename T>
using ToString = decltype(std::declval<T>().ToString());
template <typename T>
using StatusOr = decltype(std::declval<T>().ok(), std::declval<T>().status(), *std::declval<T>());
template <typename T>
using Nullable = decltype(static_cast<bool>(std::declval<T>()), *std::declval<T>());
template <typename T>
using Pair = decltype(std::declval<T>().first, std::declval<T>().second);
template <typename T>
using Range = decltype(std::begin(std::declval<T>()) != std::end(std::declval<T>()));
template <typename T>
using Indexed = decltype(std::declval<T>().size(), std::declval<T>()[0]);
template <typename T>
using Streamable = decltype(std::declval<std::ostream&>() << std::declval<T>());

template <typename T>
std::string Show(const T& value);

template <typename ShowNext>
std::string ShowList(int64_t size, ShowNext show_next) {
  std::string text = "[";
  for (int i = 0; i < size && i < kShownValues; ++i) text += (i ? ", " : "") + show_next(i);
  return text + (size > kShownValues ? ", ... " + std::to_string(size) + " in all]" : "]");
}

template <typename T>
std::string ShowEigenTensor(const T& tensor) {
  std::vector<int64_t> shape;
  if constexpr (T::NumIndices > 0) {
    for (int i = 0; i < T::NumIndices; ++i) shape.push_back(tensor.dimension(i));
  }
  if (const char* dtype = DtypeOf<std::decay_t<decltype(tensor.data()[0])>>()) {
    return ShowArray(dtype, shape, tensor.data());
  }
  return Show(shape) + " " + ShowList(tensor.size(), [&](int i) { return Show(tensor.data()[i]); });
}

template <typename T>
std::string Streamed(const T& value) {
  std::ostringstream stream;
  stream << value;
  return stream.str();
}

template <typename T>
std::string Show(const T& value) {
  if constexpr (std::is_same_v<T, tensorflow::Tensor>) {
    return ShowTensor(value);
  } else if constexpr (std::is_same_v<T, bool>) {
    return value ? "true" : "false";
  } else if constexpr (std::is_floating_point_v<T>) {
    return ShowFloat(value, std::is_same_v<T, float>);
  } else if constexpr (std::is_same_v<T, char>) {
    return std::string(1, value);
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else if constexpr (std::is_enum_v<T>) {
    return std::to_string(static_cast<std::underlying_type_t<T>>(value));
  } else if constexpr (std::is_null_pointer_v<T>) {
    return "null";
  } else if constexpr (std::is_pointer_v<T>) {
    // Only Tensor* and char* are dereferenced, since any other pointer may be invalid.
    using Pointee = std::remove_cv_t<std::remove_pointer_t<T>>;
    if (!value) return "null";
    if constexpr (std::is_same_v<Pointee, tensorflow::Tensor>) return ShowTensor(*value);
    if constexpr (std::is_same_v<Pointee, char>) return value;
    return Streamed(reinterpret_cast<const void*>(value));
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string(std::string_view(value));
  } else if constexpr (kAllows<EigenTensor, T>) {
    return ShowEigenTensor(value);
  } else if constexpr (kAllows<StatusOr, T>) {
    return value.ok() ? Show(*value) : Show(value.status());
  } else if constexpr (kAllows<DebugString, T>) {
    return value.DebugString();
  } else if constexpr (kAllows<ToString, T>) {
    return value.ToString();
  } else if constexpr (kAllows<Range, T>) {
    auto next = std::begin(value);
    return ShowList(std::distance(next, std::end(value)), [&](int) { return Show(*next++); });
  } else if constexpr (kAllows<Streamable, T>) {
    return Streamed(value);
  } else if constexpr (kAllows<Indexed, T>) {
    return ShowList(value.size(), [&](int i) { return Show(value[i]); });
  } else if constexpr (kAllows<Pair, T>) {
    return "(" + Show(value.first) + ", " + Show(value.second) + ")";
  } else if constexpr (kAllows<Nullable, T>) {
    return value ? Show(*value) : "none";
  } else {
    static_assert(sizeof(T) == 0, "a probe cannot print this type; print its members");
  }
}

template <typename... Values>
void PrintProbe(const ProbeSite& site, std::string_view format, const Values&... values) {
  Emit(site, format, {Show(values)...});
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_PROBE_VALUES_H_
