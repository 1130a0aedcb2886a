#include "server/http/codec/routes.h"

#include <array>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"

namespace opserve::http {
namespace {

using enum Route::Answer;

struct Pattern {
  std::string_view verb;
  std::string_view path;    // After "/v2". A part that starts with a colon names a field.
  std::string_view method;  // Empty if opserve lacks it.
  Route::Answer answer = kMessage;
};

constexpr auto kPatterns = std::to_array<Pattern>({
    {"POST", "models/:model_name/infer", "ModelInfer", kInference},
    {"POST", "models/:model_name/versions/:model_version/infer", "ModelInfer", kInference},
    {"GET", "", "ServerMetadata"},
    {"GET", "health/live", "ServerLive", kFlag},
    {"GET", "health/ready", "ServerReady", kFlag},
    {"GET", "models/stats", "ModelStatistics"},
    {"GET", "models/:name", "ModelMetadata"},
    {"GET", "models/:name/versions/:version", "ModelMetadata"},
    {"GET", "models/:name/ready", "ModelReady", kFlag},
    {"GET", "models/:name/versions/:version/ready", "ModelReady", kFlag},
    {"GET", "models/:name/config", "ModelConfig", kFirstField},
    {"GET", "models/:name/versions/:version/config", "ModelConfig", kFirstField},
    {"GET", "models/:name/stats", "ModelStatistics"},
    {"GET", "models/:name/versions/:version/stats", "ModelStatistics"},
    {"POST", "repository/index", "RepositoryIndex", kFirstField},
    {"POST", "repository/models/:model_name/load", "RepositoryModelLoad", kNothing},
    {"POST", "repository/models/:model_name/unload", "RepositoryModelUnload", kNothing},
    {"GET", "systemsharedmemory/status", "SystemSharedMemoryStatus", kFirstField},
    {"GET", "systemsharedmemory/region/:name/status", "SystemSharedMemoryStatus", kFirstField},
    {"POST", "systemsharedmemory/region/:name/register", "SystemSharedMemoryRegister", kNothing},
    {"POST", "systemsharedmemory/unregister", "SystemSharedMemoryUnregister", kNothing},
    {"POST", "systemsharedmemory/region/:name/unregister", "SystemSharedMemoryUnregister",
     kNothing},
    {"POST", "cudasharedmemory/unregister", "CudaSharedMemoryUnregister", kNothing},
    {"GET", "autotune/stats", "GetCacheStats"},
    {"", "cudasharedmemory/status", ""},
    {"", "cudasharedmemory/region/:name/:action", ""},
    {"", "logging", ""},
    {"", "trace/setting", ""},
    {"", "models/:name/trace/setting", ""},
});

absl::StatusOr<std::string> Unescape(std::string_view part) {
  std::string text;
  for (size_t i = 0; i < part.size(); ++i) {
    std::string byte(1, part[i]);
    if (part[i] == '%') {
      if (i + 2 >= part.size() || !absl::HexStringToBytes(part.substr(i + 1, 2), &byte)) {
        return InvalidArgument("the path's part ", Quote(part), " has a % without two hex digits");
      }
      i += 2;
    }
    text += byte;
  }
  ABSL_RETURN_IF_ERROR(CheckUtf8(text));
  return text;
}

std::optional<Route> Match(const Pattern& pattern, const std::vector<std::string>& parts) {
  Route route{pattern.verb, pattern.method, pattern.answer};
  size_t next = 0;
  for (std::string_view expected : absl::StrSplit(pattern.path, '/', absl::SkipEmpty())) {
    if (next == parts.size()) return std::nullopt;
    if (absl::ConsumePrefix(&expected, ":")) {
      route.fields.emplace_back(expected, parts[next]);
    } else if (expected != parts[next]) {
      return std::nullopt;
    }
    ++next;
  }
  return next == parts.size() ? std::optional(std::move(route)) : std::nullopt;
}

}  // namespace

absl::StatusOr<Route> FindRoute(std::string_view verb, std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  std::vector<std::string> parts;
  for (const std::string_view part : absl::StrSplit(path, '/', absl::SkipEmpty())) {
    ABSL_ASSIGN_OR_RETURN(parts.emplace_back(), Unescape(part));
  }
  if (!parts.empty() && parts.front() == "v2") {
    parts.erase(parts.begin());
    for (const Pattern& pattern : kPatterns) {
      std::optional<Route> route = Match(pattern, parts);
      if (!route) continue;
      if (route->method.empty()) return Unimplemented(Quote(path), " is not supported");
      if (verb == "HEAD" && route->verb == "GET") route->verb = "HEAD";
      return *std::move(route);
    }
  }
  return NotFound("there is no path ", Quote(path), "; try /v2/health/ready or /v2/models/NAME");
}

}  // namespace opserve::http
