#include "server/grpc/grpc_message.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpcpp/impl/proto_utils.h>

#include "core/base/limits.h"
#include "server/memory/parse_cost.h"

namespace opserve {
namespace {

using google::protobuf::Message;

absl::StatusOr<uint64_t> CostOf(grpc::ByteBuffer& bytes, const Message& message) {
  grpc::ProtoBufferReader reader(&bytes);
  google::protobuf::io::CodedInputStream wire(&reader);
  return ProtobufCost(*message.GetDescriptor(), wire);
}

}  // namespace

absl::StatusOr<Reservation> ParseMessage(grpc::ByteBuffer& bytes, Message& message,
                                         HostAllocator& allocator) {
  Reservation objects;
  Reservation copy;
  if (bytes.Length() >= kMinEstimatedBytes) {
    ABSL_ASSIGN_OR_RETURN(const uint64_t cost, CostOf(bytes, message));
    ABSL_RETURN_IF_ERROR(CheckRequestMemory(cost));
    ABSL_ASSIGN_OR_RETURN(objects, allocator.Reserve(cost, "the parsed message"));
    ABSL_ASSIGN_OR_RETURN(copy, allocator.Reserve(bytes.Length(), "decoding the message"));
  }
  if (grpc::SerializationTraits<Message>::Deserialize(&bytes, &message).ok()) return objects;
  return InvalidArgument("the message is not a valid ", message.GetDescriptor()->full_name(),
                         ": it is cut short, is of another type, or has text that is not UTF-8");
}

absl::StatusOr<grpc::ByteBuffer> SerializeMessage(const Message& message) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  const grpc::Status status =
      grpc::SerializationTraits<Message>::Serialize(message, &bytes, &owned);
  if (status.ok()) return bytes;
  return ResourceExhausted("the response cannot be sent: ", status.error_message());
}

}  // namespace opserve
