#ifndef OPSERVE_CLIENT_CPP_CALL_H_
#define OPSERVE_CLIENT_CPP_CALL_H_

#include <grpcpp/client_context.h>
#include <grpcpp/support/sync_stream.h>

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "client/cpp/replicas.h"

namespace opserve::client {

// The state that a client and its copies share. Thread-safe.
struct Connection {
  Connection(const std::string& addresses, const ClientOptions& options)
      : credentials(options),
        replicas(addresses, credentials, options),
        retry_time(options.retry_time) {}

  Credentials credentials;
  Replicas replicas;
  const std::optional<std::chrono::duration<double>> retry_time;
};

// Whether the server, and not the request, may be at fault. CANCELLED counts, because a server that
// shuts down cancels the calls that it cannot finish.
inline bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

// Sends RPCs of any service to one replica, under one deadline. The connection must outlive it. Not
// thread-safe.
class Call {
 public:
  Call(Connection& connection, std::shared_ptr<Replica> replica, Trace trace,
       Clock::time_point deadline)
      : connection_(connection),
        replica_(std::move(replica)),
        trace_(std::move(trace)),
        deadline_(deadline) {}

  const std::shared_ptr<Replica>& replica() const { return replica_; }
  Clock::time_point deadline() const { return deadline_; }

  // Identifies the server's process. It is set by a successful Load or ListModels.
  const std::string& instance() const { return instance_; }
  // Whether Read has passed on a response, after which the call cannot start over.
  bool has_delivered() const { return has_delivered_; }
  // Whether one of its own RPCs has ended in an outage.
  bool had_outage() const { return had_outage_; }

  // call.Unary(&v1::OpserveService::Stub::ListOps, request, response)
  template <typename Stub, typename Request, typename Response>
  absl::Status Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                     const Request& request, Response& response) {
    return Send([&](grpc::ClientContext& context) {
      return Translate((Stub(replica_->channel).*method)(&context, request, &response));
    });
  }

  // Passes each response to `receive`. A status that it returns, unless OK, ends the call.
  template <typename Stub, typename Request, typename Response, typename Receive>
  absl::Status Read(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                        grpc::ClientContext*, const Request&),
                    const Request& request, Receive receive) {
    return Send([&](grpc::ClientContext& context) {
      const auto reader = (Stub(replica_->channel).*method)(&context, request);
      absl::Status status;
      for (Response response; status.ok() && reader->Read(&response);) {
        has_delivered_ = true;
        status = receive(response);
      }
      return Finish(context, *reader, status);
    });
  }

  // Passes the stream's writer to `write`, and does so again if the call is repeated with a new
  // token. A write fails once the server has refused the call, and the result then says why.
  template <typename Stub, typename Request, typename Response, typename Writes>
  absl::Status Write(
      std::unique_ptr<grpc::ClientWriter<Request>> (Stub::*method)(grpc::ClientContext*, Response*),
      Writes write, Response& response) {
    return Send([&](grpc::ClientContext& context) {
      const auto writer = (Stub(replica_->channel).*method)(&context, &response);
      const absl::Status status = write(*writer);
      if (status.ok()) writer->WritesDone();
      return Finish(context, *writer, status);
    });
  }

  // For an RPC that outlives this object.
  void Authorize(grpc::ClientContext& context) const;

  // Whether grpc.health.v1 says SERVING.
  absl::StatusOr<bool> IsServing();

 private:
  // Calls `rpc` with a context, and again if its token was refused and the file has a new one.
  absl::Status Send(absl::FunctionRef<absl::Status(grpc::ClientContext&)> rpc);

  // Ends a streaming RPC. If `local` is an error, the RPC is cancelled and that error is returned.
  template <typename Stream>
  absl::Status Finish(grpc::ClientContext& context, Stream& stream,
                      const absl::Status& local) const {
    if (!local.ok()) context.TryCancel();
    const absl::Status remote = Translate(stream.Finish());
    return local.ok() ? remote : local;
  }
  // Converts the status, and adds a hint where gRPC's own message gives none.
  absl::Status Translate(const grpc::Status& status) const;

  Connection& connection_;
  std::shared_ptr<Replica> replica_;
  Trace trace_;
  Clock::time_point deadline_;
  std::string instance_;
  bool has_delivered_ = false;
  bool had_outage_ = false;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_CALL_H_
