#include "server/rpc.h"

#include <spdlog/spdlog.h>

#include <array>
#include <optional>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "core/base/exceptions.h"
#include "core/base/stopwatch.h"
#include "core/runtime/engine.h"
#include "server/call_ids.h"
#include "server/logging.h"
#include "server/token_file.h"

namespace opserve {
namespace {

constexpr const char* kRequestIdKey = "x-request-id";

// Empty if the caller sent none.
std::string_view Metadata(const grpc::ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

CallIds IdsOf(const grpc::ServerContext& context) {
  return MakeCallIds(Metadata(context, kRequestIdKey), Metadata(context, "traceparent"));
}

absl::StatusOr<Bearer> Authenticate(const TokenFile& tokens, const grpc::ServerContext& context) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view value = Metadata(context, "authorization");
  if (!absl::StartsWithIgnoreCase(value, kScheme)) {
    return absl::UnauthenticatedError(
        "this server wants a token (--token-file), as the metadata 'authorization: Bearer TOKEN'");
  }
  const std::optional<Bearer> bearer =
      tokens.Find(absl::StripAsciiWhitespace(value.substr(kScheme.size())));
  if (!bearer) return absl::UnauthenticatedError("the token is not in this server's --token-file");
  return *bearer;
}

// Who called, in words that give no secret away.
std::string DescribeCaller(const TokenFile* tokens, const grpc::ServerContext& context,
                           bool with_certificate) {
  std::vector<std::string> proofs;
  if (tokens != nullptr) {
    if (const absl::StatusOr<Bearer> bearer = Authenticate(*tokens, context); bearer.ok()) {
      proofs.push_back(absl::StrCat(Name(bearer->role), " token of line ", bearer->line));
    }
  }
  if (const auto peer = with_certificate ? context.auth_context() : nullptr) {
    for (const grpc::string_ref& name : peer->FindPropertyValues("x509_subject")) {
      proofs.push_back("certificate " + Quote({name.data(), name.size()}));
    }
  }
  return absl::StrJoin(proofs, ", ");
}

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

}  // namespace

struct Rpc::Call {
  void Log(spdlog::level::level_enum level, const TokenFile* tokens, absl::StatusCode status,
           double seconds, std::string_view message) const {
    const std::string peer = context.peer();
    // Only the call's own thread may ask for the certificate.
    const std::string caller = DescribeCaller(tokens, context, /*with_certificate=*/!is_part);
    const std::string code = absl::StatusCodeToString(status);
    const std::array<LogField, 4> fields = {
        {{"peer", peer}, {"caller", caller}, {"code", code}, {"seconds", seconds}}};
    const LogScope scope(fields);
    spdlog::log(level, "{} {}{}{} from {}{} ended {} after {:.3f} ms. {}", method, ids.request,
                ids.trace.empty() ? "" : " of trace ", ids.trace, peer,
                caller.empty() ? "" : " (" + caller + ")", code, seconds * 1e3, message);
  }

  std::string_view method;
  Access access;
  const grpc::ServerContext& context;
  CallIds ids;
  bool is_part;
};

grpc::Status Rpc::Serve(std::string_view method, Access access, grpc::ServerContext& context,
                        Handler handle) const {
  const Call call{method, access, context, IdsOf(context), /*is_part=*/false};
  // In the trailers, since a client does not retry a call that has brought it headers.
  context.AddTrailingMetadata(kRequestIdKey, call.ids.request);
  return Answer(call, handle);
}

grpc::Status Rpc::ServePart(std::string_view method, Access access,
                            const grpc::ServerContext& context, Handler handle) const {
  return Answer({method, access, context, IdsOf(context), /*is_part=*/true}, handle);
}

absl::Status Rpc::Check(Access access, const grpc::ServerContext& context) const {
  if (tokens_ == nullptr || access == Access::kOpen) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Bearer bearer, Authenticate(*tokens_, context));
  if (access != Access::kAdmin || bearer.role == Role::kAdmin) return absl::OkStatus();
  return absl::PermissionDeniedError(
      "this changes what other clients get, so it takes the role admin; the token's role is user");
}

grpc::Status Rpc::Answer(const Call& call, Handler handle) const {
  const Stopwatch watch;
  const std::array<LogField, 4> fields = {{{"method", call.method},
                                           {"request_id", call.ids.request},
                                           {"trace_id", call.ids.trace},
                                           {"parent_id", call.ids.parent}}};
  const LogScope scope(fields);
  const absl::Status status = CatchExceptions([&] { return RunCounted(call, handle); });
  counts_.Add(call.method, status.code());
  const std::string message = Shorten(status.message());
  if (const auto level = LogLevel(call.access, call.ids.sampled, status);
      spdlog::should_log(level)) {
    call.Log(level, tokens_, status.code(), watch.seconds(), message);
  }
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

absl::Status Rpc::RunCounted(const Call& call, Handler handle) const {
  ABSL_RETURN_IF_ERROR(Check(call.access, call.context));
  const int others = calls_++;
  const absl::Cleanup leave = [this] { --calls_; };
  if (others >= max_calls_ && call.access != Access::kOpen) {
    return ResourceExhausted(max_calls_, " calls are in progress already (--max-calls)");
  }
  RunControl control{Cancellation(call.context.deadline())};
  control.poll = [&] {
    if (call.context.IsCancelled()) control.cancellation.Cancel();
  };
  return handle(control);
}

}  // namespace opserve
