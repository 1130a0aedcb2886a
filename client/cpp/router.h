#ifndef OPSERVE_CLIENT_CPP_ROUTER_H_
#define OPSERVE_CLIENT_CPP_ROUTER_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "client/cpp/call.h"
#include "client/cpp/client.h"

namespace opserve::client {

// The result of trying a call on one replica, and whether to try another.
struct AttemptResult {
  enum class Kind : uint8_t {
    kFinal,
    kTryAnother,
    kLoading,  // The replica is reloading the model.
  };

  // Another replica is tried after an outage, unless the caller has seen part of the answer.
  static AttemptResult Of(const Call& call, absl::Status status) {
    const bool again = IsOutage(status) && !call.has_delivered();
    return {again ? Kind::kTryAnother : Kind::kFinal, std::move(status)};
  }

  Kind kind = Kind::kFinal;
  absl::Status status;
};

// Chooses the replicas for a call, and retries where that is safe. The connection must outlive it.
// Thread-safe.
class Router {
 public:
  using Timeout = std::optional<std::chrono::duration<double>>;
  using Attempt = absl::FunctionRef<AttemptResult(Call&)>;

  Router(Connection& connection, Timeout timeout, Trace trace = {})
      : connection_(connection), timeout_(timeout), trace_(std::move(trace)) {}
  explicit Router(const Client& client)
      : Router(*client.connection_, client.timeout_, client.trace_) {}

  Timeout timeout() const { return timeout_; }

  // Sends a read-only call, which is safe to retry.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Query(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                 const Request& request) const {
    Response response;
    ABSL_RETURN_IF_ERROR(Retry([&](Call& call) { return call.Unary(method, request, response); }));
    return response;
  }

  // Sends a call that changes the server's state. It is not retried.
  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Mutate(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                               Response*),
                                  const Request& request) const {
    Response response;
    ABSL_ASSIGN_OR_RETURN(Call call, FindHealthy());
    ABSL_RETURN_IF_ERROR(call.Unary(method, request, response));
    return response;
  }

  // These try replica after replica until one answers.
  absl::Status Retry(absl::FunctionRef<absl::Status(Call&)> send) const;
  absl::Status OnAny(Attempt attempt) const;

  // Tries every replica, each with the whole timeout. One of them must answer.
  absl::Status OnEach(Attempt attempt, bool repeatable) const;

  // Picks a replica that answers, for a call that cannot be retried.
  absl::StatusOr<Call> FindHealthy() const;

  // A call to this replica, whose timeout starts now.
  Call To(std::shared_ptr<Replica> replica) const {
    return {connection_, std::move(replica), trace_, Deadline()};
  }

  std::vector<ReplicaHealth> Health() const;

 private:
  Clock::time_point Deadline() const;

  // Returns OK if another round of attempts may succeed, and otherwise the error to report.
  absl::Status CheckRetryable(const std::vector<absl::Status>& reasons,
                              Clock::duration waited) const;

  Connection& connection_;
  Timeout timeout_;
  Trace trace_;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_ROUTER_H_
