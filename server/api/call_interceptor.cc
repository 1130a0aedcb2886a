#include "server/api/call_interceptor.h"

#include <spdlog/spdlog.h>

#include <array>
#include <optional>
#include <string>

#include "core/base/exceptions.h"
#include "server/call/call.h"
#include "server/call/call_ids.h"
#include "server/telemetry/logging.h"

namespace opserve {
namespace {

// A status travels as metadata, of which clients accept 8 KiB, with some bytes escaped to three.
std::string Shorten(std::string_view message) {
  constexpr size_t kMaxEscaped = 6000;
  size_t escaped = 0;
  for (size_t i = 0; i < message.size(); ++i) {
    const bool starts_character = (message[i] & 0xC0) != 0x80;
    if (escaped > kMaxEscaped && starts_character) return absl::StrCat(message.substr(0, i), "...");
    escaped += message[i] >= ' ' && message[i] <= '~' && message[i] != '%' ? 1 : 3;
  }
  return std::string(message);
}

spdlog::level::level_enum LogLevel(Access access, bool sampled, const absl::Status& status) {
  if (absl::IsInternal(status)) return spdlog::level::err;
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) {
    return spdlog::level::warn;
  }
  const bool changes = access == Access::kLoad || access == Access::kAdmin;
  return changes || sampled ? spdlog::level::info : spdlog::level::debug;
}

void Log(spdlog::level::level_enum level, std::string_view method, const Call& call,
         const std::string& caller, const absl::Status& status, double seconds) {
  const CallIds& ids = call.ids();
  const std::string code = absl::StatusCodeToString(status.code());
  const std::array<LogField, 4> fields = {
      {{"peer", call.peer()}, {"caller", caller}, {"code", code}, {"seconds", seconds}}};
  const LogScope scope(fields);
  spdlog::log(level, "{} {}{}{} from {}{} ended {} after {:.3f} ms. {}", method, ids.request,
              ids.trace.empty() ? "" : " of trace ", ids.trace, call.peer(),
              caller.empty() ? "" : " (" + caller + ")", code, seconds * 1e3, status.message());
}

}  // namespace

absl::StatusOr<CallInterceptor::Ticket> CallInterceptor::Admit(Access access,
                                                               const Call& call) const {
  if (access == Access::kPublic) return Ticket();
  ABSL_RETURN_IF_ERROR(access_.Check(access, call));
  const int others = counts_.Enter();
  Ticket ticket(&counts_, [](RequestCounts* counts) { counts->Leave(); });
  if (others < max_calls_) return ticket;
  return ResourceExhausted(max_calls_, " calls are in progress already (--max-calls)");
}

absl::Status CallInterceptor::Serve(std::string_view method, Access access, const Call& call,
                                    const Stopwatch& since_arrival,
                                    absl::FunctionRef<absl::Status()> handle) const {
  const CallIds& ids = call.ids();
  const std::array<LogField, 4> fields = {{{"method", method},
                                           {"request_id", ids.request},
                                           {"trace_id", ids.trace},
                                           {"parent_id", ids.parent}}};
  const LogScope scope(fields);
  const absl::Status handled = CatchExceptions(handle);
  absl::Status status(handled.code(), Shorten(handled.message()));
  counts_.Add(method, status.code());
  if (const auto level = LogLevel(access, ids.sampled, status); spdlog::should_log(level)) {
    Log(level, method, call, access_.DescribeCaller(call), status, since_arrival.seconds());
  }
  return status;
}

}  // namespace opserve
