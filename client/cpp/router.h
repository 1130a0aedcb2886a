#ifndef OPSERVE_CLIENT_CPP_ROUTER_H_
#define OPSERVE_CLIENT_CPP_ROUTER_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "client/cpp/call.h"
#include "client/cpp/client.h"

namespace opserve::client {

// What one replica made of a call.
struct Outcome {
  enum class Kind : uint8_t {
    kFinal,
    kTryAnother,
    kLoading,  // It will have the model soon.
  };

  // Another replica is tried after an outage, unless the caller has seen part of the answer.
  static Outcome Of(const Call& call, absl::Status status) {
    const bool again = IsOutage(status) && !call.has_delivered();
    return {again ? Kind::kTryAnother : Kind::kFinal, std::move(status)};
  }

  Kind kind = Kind::kFinal;
  absl::Status status;
};

// Sends a call to the right replicas, and again where that is safe. The connection outlives it.
class Router {
 public:
  using Timeout = std::optional<std::chrono::duration<double>>;
  using Attempt = absl::FunctionRef<Outcome(Call&)>;

  Router(Connection& connection, Timeout timeout, Trace trace = {})
      : connection_(connection), timeout_(timeout), trace_(std::move(trace)) {}
  explicit Router(const Client& client)
      : Router(*client.connection_, client.timeout_, client.trace_) {}

  Timeout timeout() const { return timeout_; }

  // For a call that changes nothing, which a server may get twice.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*),
                               const Request& request) const {
    Response response;
    ABSL_RETURN_IF_ERROR(Repeat([&](Call& call) { return call.Unary(method, request, response); }));
    return response;
  }

  // For one that does, which is sent once.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Change(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                               Response*),
                                  const Request& request) const {
    Response response;
    ABSL_ASSIGN_OR_RETURN(Call call, FindHealthy());
    ABSL_RETURN_IF_ERROR(call.Unary(method, request, response));
    return response;
  }

  // These try replica after replica until one answers.
  absl::Status Repeat(absl::FunctionRef<absl::Status(Call&)> send) const;
  absl::Status OnAny(Attempt attempt) const;

  // Tries every replica, each with the whole timeout. One of them must answer.
  absl::Status OnEach(Attempt attempt, bool repeatable) const;

  // For a call that gets one try.
  absl::StatusOr<Call> FindHealthy() const;

  // Its time starts now.
  Call To(std::shared_ptr<Replica> replica) const {
    return {connection_, std::move(replica), trace_, Deadline()};
  }

  std::vector<ReplicaHealth> Health() const;

 private:
  Clock::time_point Deadline() const;

  // The reason to give up, if there is one.
  absl::Status CheckHope(const std::vector<absl::Status>& reasons, Clock::duration waited) const;

  Connection& connection_;
  Timeout timeout_;
  Trace trace_;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_ROUTER_H_
