#ifndef OPSERVE_SERVER_TELEMETRY_LOGGING_H_
#define OPSERVE_SERVER_TELEMETRY_LOGGING_H_

#include <span>
#include <string>
#include <string_view>
#include <variant>

namespace opserve {

// Sends the server's log, and that of libraries that use Abseil's, to stderr. `format` is "text" or
// "json". Call it once, before any thread starts.
void StartLogging(const std::string& format, const std::string& level);

struct LogField {
  std::string_view key;
  std::variant<std::string_view, double> value;  // Empty text is left out.
};

// Adds fields to each JSON log line of the current thread, for as long as it lives.
class LogScope {
 public:
  explicit LogScope(std::span<const LogField> fields);
  LogScope(const LogScope&) = delete;
  LogScope& operator=(const LogScope&) = delete;
  ~LogScope();

  std::span<const LogField> fields() const { return fields_; }
  const LogScope* outer() const { return outer_; }

 private:
  std::span<const LogField> fields_;
  const LogScope* outer_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_LOGGING_H_
