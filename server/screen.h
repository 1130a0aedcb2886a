#ifndef OPSERVE_SERVER_SCREEN_H_
#define OPSERVE_SERVER_SCREEN_H_

#include <google/protobuf/message.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/method_handler.h>
#include <grpcpp/support/sync_stream.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "core/base/status.h"
#include "core/tensor/memory.h"

// Holds each incoming message to the limits before it is parsed. gRPC's own refusal of a large
// message names no flag, and it has none for one that is large only once parsed.

namespace opserve {

class Rpc;
struct ServerParts;

class Screen {
 public:
  explicit Screen(const ServerParts& parts);

  // What gRPC is to let through, so that a message somewhat too large is refused here.
  int transport_limit() const;

  // The result counts the parsed message toward --max-memory.
  absl::StatusOr<Buffer> Admit(const google::protobuf::Descriptor& type,
                               grpc::ByteBuffer& message) const;

 private:
  const uint64_t max_message_bytes_;
  HostAllocator& allocator_;
};

// Stands in for the service of this full name, which must outlive it, and screens the methods that
// take one message.
std::unique_ptr<grpc::Service> Screened(std::string_view name, grpc::Service& service,
                                        const Screen& screen, const Rpc& rpc);

// A method that takes a stream screens it itself. Its service's constructor calls
//   MarkMethodStreamed(MethodIndex("package.Service.Method"), RawHandler(this, &Service::Take));
// and Take reads through a ScreenedReader.
int MethodIndex(std::string_view full_name);

using RawReader = grpc::ServerReader<grpc::ByteBuffer>;
template <typename Response>
using RawReaderWriter = grpc::ServerReaderWriter<Response, grpc::ByteBuffer>;

template <typename Service, typename Response>
grpc::internal::MethodHandler* RawHandler(Service* service,
                                          grpc::Status (Service::*take)(grpc::ServerContext*,
                                                                        RawReader*, Response*)) {
  return new grpc::internal::ClientStreamingHandler<Service, grpc::ByteBuffer, Response>(
      std::mem_fn(take), service);
}

template <typename Service, typename Response>
grpc::internal::MethodHandler* RawHandler(
    Service* service,
    grpc::Status (Service::*take)(grpc::ServerContext*, RawReaderWriter<Response>*)) {
  return new grpc::internal::BidiStreamingHandler<Service, grpc::ByteBuffer, Response>(
      std::mem_fn(take), service);
}

class ScreenedReader {
 public:
  ScreenedReader(const Screen& screen, grpc::internal::ReaderInterface<grpc::ByteBuffer>& stream)
      : screen_(screen), stream_(stream) {}

  // Returns false at the stream's end, and from the first refused message on.
  bool operator()(google::protobuf::Message& message);

  const absl::Status& refusal() const { return refusal_; }

  // A handler takes a refusal for the stream's end, so if it has failed, that is the cause.
  absl::Status Explain(const absl::Status& handled) const {
    return handled.ok() || refusal_.ok() ? handled : refusal_;
  }

 private:
  absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

  const Screen screen_;
  grpc::internal::ReaderInterface<grpc::ByteBuffer>& stream_;
  Buffer reserved_;  // For the last message that was worth it.
  absl::Status refusal_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_SCREEN_H_
