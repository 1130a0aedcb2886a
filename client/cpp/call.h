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

// What all calls of a client and its copies share.
struct Connection {
  Connection(const std::string& addresses, const ClientOptions& options)
      : access(options), replicas(addresses, access, options), retry_time(options.retry_time) {}

  Access access;
  Replicas replicas;
  const std::optional<std::chrono::duration<double>> retry_time;
};

// A server that stops cancels the calls that it has no time for.
inline bool IsOutage(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

// RPCs of any service to one replica, until one deadline. The connection outlives it.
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

  // Names the server's process, after a Load or a ListModels.
  const std::string& instance() const { return instance_; }
  // Whether Read has passed on a response, after which the call cannot start over.
  bool has_delivered() const { return has_delivered_; }
  // Whether one of its own RPCs has ended in an outage.
  bool met_outage() const { return met_outage_; }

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

  // Gives `write` the call's writer, perhaps twice. A write fails once the server has refused the
  // call, and the result then says why.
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

  // Whether grpc.health.v1 says SERVING.
  absl::StatusOr<bool> IsServing();

 private:
  // Calls `rpc` with a context, and again if its token was refused and the file has a new one.
  absl::Status Send(absl::FunctionRef<absl::Status(grpc::ClientContext&)> rpc);

  // A failure on this side cancels the call, and is the result.
  template <typename Stream>
  absl::Status Finish(grpc::ClientContext& context, Stream& stream,
                      const absl::Status& local) const {
    if (!local.ok()) context.TryCancel();
    const absl::Status remote = Translate(stream.Finish());
    return local.ok() ? remote : local;
  }
  // Adds what gRPC's own messages leave out.
  absl::Status Translate(const grpc::Status& status) const;

  Connection& connection_;
  std::shared_ptr<Replica> replica_;
  Trace trace_;
  Clock::time_point deadline_;
  std::string instance_;
  bool has_delivered_ = false;
  bool met_outage_ = false;
};

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_CALL_H_
