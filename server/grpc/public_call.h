#ifndef OPSERVE_SERVER_GRPC_PUBLIC_CALL_H_
#define OPSERVE_SERVER_GRPC_PUBLIC_CALL_H_

#include <google/protobuf/message.h>
#include <grpcpp/generic/callback_generic_service.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/memory/transfer_monitor.h"

namespace opserve {

// A call to health or reflection. Anybody may make one and keep it open, so it holds no thread, and
// its requests count toward the memory limit. gRPC's own services give neither guarantee.
// Thread-safe.
class PublicCall final : public grpc::ServerGenericBidiReactor,
                         public std::enable_shared_from_this<PublicCall> {
 public:
  enum class Kind : uint8_t { kUnary, kServerStream, kBidirectional };

  // Sends the answer to a request, or returns the status that ends the call. It must not block.
  using Handler = std::function<absl::Status(const std::string& request, PublicCall& call)>;

  // The reactor deletes itself at the call's end.
  static grpc::ServerGenericBidiReactor* Start(Kind kind, Handler handle, std::string peer,
                                               TransferMonitor& transfers);

  PublicCall(Kind kind, Handler handle, std::string peer, TransferMonitor& transfers);

  // If an earlier message is still waiting to be written, this one replaces it.
  void Send(const google::protobuf::Message& message);

 private:
  void Read();
  void End(const absl::Status& status);
  void WriteNext();  // With the lock held.
  absl::Status Handle();

  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override { End(absl::CancelledError()); }
  void OnDone() override;

  const Kind kind_;
  const Handler handle_;
  const std::string peer_;
  TransferMonitor& transfers_;
  grpc::ByteBuffer request_;

  std::mutex mutex_;
  std::shared_ptr<PublicCall> self_;  // Until OnDone.
  TransferMonitor::Id transfer_ = 0;
  std::optional<grpc::ByteBuffer> writing_;
  std::optional<grpc::Slice> waiting_;
  bool ended_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_PUBLIC_CALL_H_
