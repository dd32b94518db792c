#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "native/abi/element.h"
#include "native/abi/probe_sink.h"
#include "native/probe/values.h"
#include "tensorflow/core/framework/register_types.h"
#include "tensorflow/core/framework/tensor.h"

namespace tfndbg {

extern const Scanner scanner_baseline;

namespace {

namespace tf = ::tensorflow;

std::atomic<ProbeSink> sink = nullptr;
// Printing a tensor can run code that has a probe in it.
thread_local bool printing = false;
thread_local int saved_errno;

std::string DtypeName(tf::DataType dtype) {
  if (dtype == tf::DT_HALF) return "float16";
  if (dtype == tf::DT_FLOAT) return "float32";
  return dtype == tf::DT_DOUBLE ? "float64" : tf::DataTypeString(dtype);
}

std::string ShowHealth(const Health& health) {
  std::vector<std::string> parts;
  for (const auto& [count, name] :
       {std::pair(health.nan, "NaN"), std::pair(health.neg_inf, "-inf"),
        std::pair(health.negative, "negative"), std::pair(health.zero, "zero"),
        std::pair(health.positive, "positive"), std::pair(health.pos_inf, "+inf")}) {
    if (count) parts.push_back(absl::StrCat(count, " ", name));
  }
  const bool any_finite = health.min <= health.max;
  return absl::StrCat(
      "(", absl::StrJoin(parts, ", "),
      any_finite ? absl::StrCat("; ", health.min, " .. ", health.max, "; mean ", health.mean) : "",
      ") ");
}

std::string ShowElement(tf::DataType dtype, const void* data, int index) {
  switch (dtype) {
#define TFNDBG_SHOW(T)               \
  case tf::DataTypeToEnum<T>::value: \
    return Show(static_cast<const T*>(data)[index]);
    TF_CALL_POD_STRING_TYPES(TFNDBG_SHOW)
    TF_CALL_QUANTIZED_TYPES(TFNDBG_SHOW)
#undef TFNDBG_SHOW
    default:
      return "?";
  }
}

std::string ShowValues(tf::DataType dtype, absl::Span<const int64_t> shape, const void* data) {
  int64_t count = 1;
  for (int64_t size : shape) count *= size;
  std::string text = absl::StrCat(DtypeName(dtype), "[", absl::StrJoin(shape, ","), "] ");
  if (count > 0 && !data) return text + "uninitialized";
  if (const auto element = ElementOf(dtype); element && count > 0) {
    text += ShowHealth(scanner_baseline.scan(*element, data, count));
  }
  return text + ShowList(count, [&](int i) { return ShowElement(dtype, data, i); });
}

std::string Formatted(std::string_view format, std::initializer_list<std::string> values) {
  std::string text;
  auto value = values.begin();
  for (size_t i = 0; i < format.size(); ++i) {
    const std::string_view pair = format.substr(i, 2);
    if (pair == "{}" && value != values.end()) {
      text += *value++;
      ++i;
    } else {
      text += format[i];
      i += pair == "{{" || pair == "}}";
    }
  }
  for (; value != values.end(); ++value) text += " " + *value;
  return text;
}

// Escapes control characters, so that a tensor's strings cannot add lines or terminal commands.
std::string OneLine(const std::string& text) {
  std::string line;
  for (const unsigned char c : text) {
    if (line.size() >= kLongestProbeText) return line + "...";
    line += c == '\n'              ? "\\n"
            : c < ' ' || c == 0x7f ? absl::StrFormat("\\x%02x", c)
                                   : std::string(1, c);
  }
  return line;
}

}  // namespace

std::string ShowFloat(double value, bool single) {
  if (std::isnan(value)) return "nan";
  // The fewest digits that read back as the same number.
  for (int digits = 6;; ++digits) {
    const std::string text = absl::StrFormat("%.*g", digits, value);
    double read;
    if (!absl::SimpleAtod(text, &read) || (single ? float(read) == value : read == value))
      return text;
  }
}

std::string ShowTensor(const tf::Tensor& tensor) {
  return ShowValues(tensor.dtype(), tensor.shape().dim_sizes(), tensor.data());
}

std::string ShowArray(const char* name, const std::vector<int64_t>& shape, const void* data) {
  tf::DataType dtype = tf::DT_INVALID;
  tf::DataTypeFromString(name, &dtype);
  return ShowValues(dtype, shape, data);
}

bool Admit(ProbeSite& site, int64_t first, int64_t every) {
  if (printing) return false;
  site.skip = every - 1;
  if (first > 0 && __atomic_fetch_add(&site.fired, 1, __ATOMIC_RELAXED) >= first) {
    site.spent = true;
    return false;
  }
  saved_errno = errno;
  return printing = true;
}

void Emit(const ProbeSite& site, std::string_view format,
          std::initializer_list<std::string> values) {
  const std::string_view path = site.file;
  const std::string place = absl::StrCat(path.substr(path.rfind('/') + 1), ":", site.line);
  const std::string text = OneLine(Formatted(format, values));
  const ProbeSink record = sink;
  const std::string context = record ? OneLine(record(place, text)).substr(0, 500) : "";
  // One unbuffered write: lines never mix, and a crash loses none.
  const std::string line =
      absl::StrCat("[", place, context, " thread ", syscall(SYS_gettid), "] ", text, "\n");
  while (write(STDERR_FILENO, line.data(), line.size()) < 0 && errno == EINTR) {
  }
  errno = saved_errno;
  printing = false;
}

extern "C" void tfndbg_set_probe_sink(ProbeSink record) { sink = record; }

}  // namespace tfndbg
