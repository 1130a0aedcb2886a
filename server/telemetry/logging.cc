#include "server/telemetry/logging.h"

#include <spdlog/formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "absl/base/no_destructor.h"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log_entry.h"
#include "absl/log/log_sink.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/match.h"
#include "absl/time/time.h"

namespace opserve {
namespace {

using Json = nlohmann::ordered_json;

thread_local const LogScope* innermost_scope = nullptr;

void AddFields(const LogScope* scope, Json& line) {
  if (scope == nullptr) return;
  AddFields(scope->outer(), line);
  for (const auto& [key, value] : scope->fields()) {
    const auto* const text = std::get_if<std::string_view>(&value);
    if (text != nullptr && text->empty()) continue;
    line[std::string(key)] = text != nullptr ? Json(*text) : Json(std::get<double>(value));
  }
}

// Runs on the thread that logs.
class JsonFormatter final : public spdlog::formatter {
 public:
  void format(const spdlog::details::log_msg& entry, spdlog::memory_buf_t& out) override {
    const spdlog::string_view_t level = spdlog::level::to_string_view(entry.level);
    Json line;
    line["time"] =
        absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::FromChrono(entry.time), absl::UTCTimeZone());
    line["level"] = std::string_view(level.data(), level.size());
    line["message"] = std::string_view(entry.payload.data(), entry.payload.size());
    AddFields(innermost_scope, line);
    // Paths, and names inside model files, need not be UTF-8.
    const std::string text =
        line.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
    out.append(text.data(), text.data() + text.size());
  }

  std::unique_ptr<spdlog::formatter> clone() const override {
    return std::make_unique<JsonFormatter>();
  }
};

// Takes what gRPC and protobuf log, which would otherwise reach stderr in a format of its own.
class LibrarySink final : public absl::LogSink {
 public:
  explicit LibrarySink(std::shared_ptr<spdlog::logger> logger) : logger_(std::move(logger)) {}

  void Send(const absl::LogEntry& entry) override {
    std::string_view text = entry.text_message();
    if (absl::StrContainsIgnoreCase(text, "authorization") ||
        absl::StrContainsIgnoreCase(text, "bearer")) {
      text = "(withheld, as it may hold a token)";
    }
    logger_->log(LevelOf(entry.log_severity()), "{}:{}: {}", entry.source_basename(),
                 entry.source_line(), text);
  }

 private:
  static spdlog::level::level_enum LevelOf(absl::LogSeverity severity) {
    if (severity == absl::LogSeverity::kFatal) return spdlog::level::critical;
    return severity == absl::LogSeverity::kInfo ? spdlog::level::info : spdlog::level::warn;
  }

  const std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace

void StartLogging(const std::string& format, const std::string& level) {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("opserve"));
  spdlog::set_level(spdlog::level::from_str(level));
  if (format == "json") spdlog::set_formatter(std::make_unique<JsonFormatter>());
  // gRPC's threads may log until the process ends, when spdlog's registry is already gone.
  static absl::NoDestructor<LibrarySink> library_sink(spdlog::default_logger());
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
  absl::AddLogSink(library_sink.get());
}

LogScope::LogScope(std::span<const LogField> fields) : fields_(fields), outer_(innermost_scope) {
  innermost_scope = this;
}

LogScope::~LogScope() { innermost_scope = outer_; }

}  // namespace opserve
