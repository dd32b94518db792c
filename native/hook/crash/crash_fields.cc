#include "native/hook/crash/crash_fields.h"

#include <cxxabi.h>
#include <dlfcn.h>
#include <pthread.h>
#include <ucontext.h>

#include <cstdio>
#include <exception>

#include "native/hook/intercept/call_sites.h"
#include "native/hook/watch/guarded_tensors.h"
#include "native/hook/watch/thread_state.h"

namespace tfndbg {
namespace {

// Like Fields, in a fixed buffer. A value that does not fit is cut short.
class FixedFields {
 public:
  void Clear() { size_ = complete_ = 0; }
  void Add(std::string_view key, std::string_view value) {
    Begin(key);
    Text(value);
    End();
  }

  void Begin(std::string_view key) {
    Text(key);
    Terminate();
  }
  void Text(std::string_view text) {
    for (const char letter : text) {
      if (size_ + 2 < sizeof bytes_) bytes_[size_++] = letter ? letter : ' ';
    }
  }
  template <typename Value>
  void Number(const char* format, Value value) {
    char text[32];
    Text({text, size_t(snprintf(text, sizeof text, format, value))});
  }
  void End() {
    if (Terminate()) complete_ = size_;
  }

  std::string_view bytes() const { return {bytes_, complete_}; }

 private:
  bool Terminate() {
    if (size_ == sizeof bytes_) return false;
    bytes_[size_++] = '\0';
    return true;
  }

  char bytes_[8192];
  size_t size_ = 0, complete_ = 0;
} crash_fields;

// The C++ runtime keeps the current exception in a thread_local, which the signal handler may not
// read. So a terminate handler copies its type here.
std::terminate_handler earlier_terminate;
std::atomic<pthread_t> terminating_thread;
std::atomic<const std::type_info*> uncaught_type;

// glibc keeps what it printed before it aborted, for a core file to show (include/stdlib.h).
struct AbortMessage {
  unsigned size;
  char text[];
};
const AbortMessage* const* abort_message;

void OnTerminate() {
  uncaught_type = abi::__cxa_current_exception_type();
  terminating_thread = pthread_self();
  earlier_terminate();
}

// As SummarizeAttrValue would, which allocates.
struct AttributeWriter {
  static constexpr size_t kLongestString = 80;
  static constexpr int kLongestList = 30;

  void Write(int64_t value) { out.Number("%ld", value); }
  void Write(float value) { out.Number("%g", value); }
  void Write(bool value) { out.Text(value ? "true" : "false"); }
  void Write(int type) { out.Text(tf::DataType_Name(tf::DataType(type))); }
  void Write(const tf::NameAttrList& function) { out.Text(function.name()); }
  void Write(const std::string& value) {
    out.Text("\"");
    for (const unsigned char letter : std::string_view(value).substr(0, kLongestString)) {
      out.Number(letter >= ' ' && letter <= '~' ? "%c" : "\\%03o", letter);
    }
    out.Text(value.size() > kLongestString ? "...\"" : "\"");
  }
  void Write(const tf::TensorShapeProto::Dim& dim) {
    dim.size() < 0 ? out.Text("?") : Write(dim.size());
  }
  void Write(const tf::TensorShapeProto& shape) {
    if (shape.unknown_rank()) return out.Text("<unknown>");
    out.Text("[");
    WriteEach(shape.dim(), ",");
    out.Text("]");
  }
  template <typename Values>
  void WriteEach(const Values& values, const char* separator = ", ") {
    for (int i = 0; i < std::min(values.size(), kLongestList); ++i) {
      if (i > 0) out.Text(separator);
      Write(values[i]);
    }
    if (values.size() > kLongestList) out.Text(", ...");
  }
  void Write(const tf::AttrValue::ListValue& list) {
    out.Text("[");
    std::apply(
        [&](const auto&... values) { (WriteEach(values), ...); },
        std::tie(list.s(), list.i(), list.f(), list.b(), list.type(), list.shape(), list.func()));
    out.Text("]");
  }
  void Write(const tf::AttrValue& value) {
    switch (value.value_case()) {
      case tf::AttrValue::kS:
        return Write(value.s());
      case tf::AttrValue::kI:
        return Write(value.i());
      case tf::AttrValue::kF:
        return Write(value.f());
      case tf::AttrValue::kB:
        return Write(value.b());
      case tf::AttrValue::kType:
        return Write(int{value.type()});
      case tf::AttrValue::kShape:
        return Write(value.shape());
      case tf::AttrValue::kFunc:
        return Write(value.func());
      case tf::AttrValue::kList:
        return Write(value.list());
      default:
        return out.Text("?");
    }
  }

  FixedFields& out;
};

void DescribeRequest(const Request& request) {
  if (request.operation) crash_fields.Add("op", request.operation->name);
  const Line* line = request.site ? request.site->line : nullptr;
  if (!line) return;
  crash_fields.Add("python_file", line->file);
  crash_fields.Begin("python_line");
  crash_fields.Number("%d", line->number);
  crash_fields.End();
  crash_fields.Add("python_function", line->function);
  crash_fields.Add("python_text", line->text);
}

void DescribeSetup(const NodeSetup& setup) {
  crash_fields.Add(setup.field, setup.definition->name());
  crash_fields.Add("op", setup.definition->op());
  crash_fields.Begin("attributes");
  const char* separator = "";
  for (const auto& [name, value] : setup.definition->attr()) {
    if (name[0] == '_' || value.has_tensor() || name == "config_proto") continue;
    crash_fields.Text(std::exchange(separator, "\n"));
    crash_fields.Text(name);
    crash_fields.Text("=");
    AttributeWriter{crash_fields}.Write(value);
  }
  crash_fields.End();
}

}  // namespace

void PrepareCrashFields() {
  if (earlier_terminate) return;
  earlier_terminate = std::set_terminate(OnTerminate);
  abort_message = static_cast<AbortMessage**>(dlvsym(RTLD_DEFAULT, "__abort_msg", "GLIBC_PRIVATE"));
  // Protobuf builds its table of names at the first use.
  (void)tf::DataType_Name(tf::DataType(tf::DT_FLOAT));
}

void DescribeThread(const siginfo_t& info, const void* context) {
  crash_fields.Clear();
  if (info.si_signo == SIGABRT && abort_message && *abort_message) {
    crash_fields.Add("abort_message", std::string_view((*abort_message)->text).substr(0, 1000));
  }
  if (info.si_signo == SIGSEGV && context) {
    const greg_t top = static_cast<const ucontext_t*>(context)->uc_mcontext.gregs[REG_RSP];
    if (std::abs(reinterpret_cast<greg_t>(info.si_addr) - top) < 4096) {
      crash_fields.Add("stack_overflow", "1");
    }
  }
  if (const char* report = GuardReport(info, context)) crash_fields.Add("guard", report);
  const std::type_info* uncaught = uncaught_type;
  if (uncaught && terminating_thread == pthread_self())
    crash_fields.Add("exception", uncaught->name());
  const ThreadState* state = ExistingThreadState();
  if (!state) return;
  DescribeRequest(state->origin->request);
  if (state->setup.definition) DescribeSetup(state->setup);
}

std::string_view CrashFields() { return crash_fields.bytes(); }

}  // namespace tfndbg
