#include "client/cpp/call.h"

#include <google/protobuf/empty.pb.h>
#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/proto_utils.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace opserve::client {
namespace {

absl::Status AddTraceHeader(grpc::ClientContext& context, const std::string& key,
                            const std::string& value) {
  constexpr size_t kMaxLength = 128;
  if (value.size() > kMaxLength || !std::ranges::all_of(value, absl::ascii_isprint)) {
    return absl::InvalidArgumentError(absl::StrCat(key, " '", absl::CEscape(value),
                                                   "' must be at most ", kMaxLength,
                                                   " printable ASCII characters"));
  }
  if (!value.empty()) context.AddMetadata(key, value);
  return absl::OkStatus();
}

}  // namespace

void Call::Authorize(grpc::ClientContext& context) const {
  const std::string authorization = connection_.credentials.authorization();
  if (!authorization.empty()) context.AddMetadata("authorization", authorization);
}

absl::Status Call::Send(absl::FunctionRef<absl::Status(grpc::ClientContext&)> rpc) {
  Credentials& credentials = connection_.credentials;
  ABSL_RETURN_IF_ERROR(credentials.status());
  grpc::ClientContext context;
  if (deadline_ != Clock::time_point::max()) {
    const auto left = std::chrono::ceil<std::chrono::microseconds>(deadline_ - Clock::now());
    // gRPC would send a call whose deadline has passed, and the server might act on it.
    if (left.count() <= 0) {
      return absl::DeadlineExceededError("the call's deadline passed before it was sent");
    }
    context.set_deadline(std::chrono::system_clock::now() + left);
  }
  const std::string authorization = credentials.authorization();
  Authorize(context);
  ABSL_RETURN_IF_ERROR(AddTraceHeader(context, "traceparent", trace_.traceparent));
  ABSL_RETURN_IF_ERROR(AddTraceHeader(context, "x-request-id", trace_.request_id));
  absl::Status status = rpc(context);
  if (status.ok()) {
    const auto& trailer = context.GetServerTrailingMetadata();
    const auto id = trailer.find("opserve-instance");
    instance_ =
        id == trailer.end() ? replica_->address : std::string(id->second.data(), id->second.size());
  } else if (IsOutage(status)) {
    had_outage_ = true;
    connection_.replicas.BackOff(*replica_);
  } else if (absl::IsUnauthenticated(status)) {
    ABSL_RETURN_IF_ERROR(credentials.ReadTokenFile());
    if (credentials.authorization() != authorization) return Send(rpc);
  }
  return status;
}

absl::StatusOr<bool> Call::IsServing() {
  // These have the same encoding as the health service's request for the whole server and its
  // response, so the client needs no generated code for that service.
  using Request = google::protobuf::Empty;
  using Response = google::protobuf::Int32Value;
  constexpr int kServing = 1;
  Response response;
  ABSL_RETURN_IF_ERROR(Send([&](grpc::ClientContext& context) {
    grpc::CompletionQueue queue;
    grpc::Status status;
    const auto rpc =
        grpc::TemplatedGenericStub<Request, Response>(replica_->channel)
            .PrepareUnaryCall(&context, "/grpc.health.v1.Health/Check", Request(), &queue);
    rpc->StartCall();
    rpc->Finish(&response, &status, &response);
    void* tag = nullptr;
    bool ok = false;
    while (queue.Next(&tag, &ok)) queue.Shutdown();
    return Translate(status);
  }));
  return response.value() == kServing;
}

absl::Status Call::Translate(const grpc::Status& status) const {
  std::string message = status.error_message();
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE) {
    message += " (is opserve-server running at " + replica_->address + "?)";
  } else if (absl::StrContains(message, "message larger than max")) {
    message += " (the server's --max-message-size)";
  }
  return {static_cast<absl::StatusCode>(status.error_code()), message};
}

}  // namespace opserve::client
