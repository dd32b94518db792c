// Listens to TensorFlow's C++ log. Unlike a pipe on stderr, a sink never makes a writer wait.
#include "native/hook/intercept/logs.h"

#include <optional>
#include <stdexcept>

#include "native/hook/hook.h"
#include "tensorflow/core/platform/logging.h"

// Older wheels use their own logger instead of Abseil's.
#if __has_include("tsl/platform/default/logging.h")

namespace tfndbg {

void StartListeningToLogs() {
  struct Sink : tsl::TFLogSink {
    void Send(const tsl::TFLogEntry& entry) override {
      RecordLog(static_cast<int>(entry.log_severity()), entry.FName(), entry.Line(),
                entry.text_message());
    }
  };
  [[maybe_unused]] static const bool added = (tsl::TFAddLogSink(new Sink), true);
}

void StopListeningToLogs() {}

int SetVlogLevel(const std::string&, int) {
  throw std::runtime_error("this wheel reads its VLOG levels only as it is imported");
}

}  // namespace tfndbg

#else

#include "absl/log/globals.h"
#include "absl/log/internal/globals.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"

namespace tfndbg {
namespace {

std::optional<absl::LogSeverityAtLeast> users_log_level;

}  // namespace

void StartListeningToLogs() {
  struct Sink : absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      // A fatal message is sent a second time, with the stack.
      if (!entry.stacktrace().empty()) return;
      RecordLog(static_cast<int>(entry.log_severity()), entry.source_filename(),
                entry.source_line(), entry.text_message());
    }
  };
  [[maybe_unused]] static const bool added = (absl::AddLogSink(new Sink), true);

  // Record the messages that TF_CPP_MIN_LOG_LEVEL suppresses, but keep them off stderr.
  if (absl::MinLogLevel() <= absl::LogSeverityAtLeast::kInfo) return;
  users_log_level = absl::MinLogLevel();
  absl::SetStderrThreshold(std::max(*users_log_level, absl::StderrThreshold()));
  // Abseil ignores that threshold until it is marked as initialised.
  absl::log_internal::SetInitialized();
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kInfo);
}

void StopListeningToLogs() {
  if (users_log_level) absl::SetMinLogLevel(*users_log_level);
  users_log_level.reset();
}

int SetVlogLevel(const std::string& pattern, int level) {
  return absl::SetVLogLevel(pattern, level);
}

}  // namespace tfndbg

#endif
