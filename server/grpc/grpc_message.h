#ifndef OPSERVE_SERVER_GRPC_GRPC_MESSAGE_H_
#define OPSERVE_SERVER_GRPC_GRPC_MESSAGE_H_

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "core/base/status.h"
#include "core/tensor/memory.h"

namespace opserve {

// Parses `bytes`, and frees them. Parsing can expand a message a hundredfold, so the memory for a
// large one is reserved first. The result counts what it takes beyond the size of `bytes`.
absl::StatusOr<Reservation> ParseMessage(grpc::ByteBuffer& bytes,
                                         google::protobuf::Message& message,
                                         HostAllocator& allocator);

absl::StatusOr<grpc::ByteBuffer> SerializeMessage(const google::protobuf::Message& message);

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_GRPC_MESSAGE_H_
