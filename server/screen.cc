#include "server/screen.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <grpc/byte_buffer.h>
#include <grpcpp/impl/proto_utils.h>

#include <algorithm>
#include <deque>
#include <limits>
#include <string>
#include <utility>

#include "core/base/limits.h"
#include "core/base/numbers.h"
#include "core/kernel/platform.h"
#include "server/config.h"
#include "server/parse_cost.h"
#include "server/rpc.h"
#include "server/server_parts.h"

namespace opserve {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::MethodDescriptor;
using grpc::internal::MethodHandler;
using grpc::internal::RpcMethod;

absl::Status Malformed(const google::protobuf::Descriptor& type) {
  return InvalidArgument("the message is not a valid ", type.full_name(),
                         ": it is cut short, is of another type, or has text that is not UTF-8");
}

// Puts off the parsing until the call has a context, so that a refusal is counted and logged.
class ScreenedHandler final : public MethodHandler {
 public:
  ScreenedHandler(const MethodDescriptor& method, MethodHandler& inner, const Screen& screen,
                  const Rpc& rpc)
      : method_(method), inner_(inner), screen_(screen), rpc_(rpc) {}

  void* Deserialize(grpc_call* /*call*/, grpc_byte_buffer* bytes, grpc::Status* /*status*/,
                    void** /*data*/) override {
    return bytes;
  }

  void RunHandler(const HandlerParameter& call) override {
    if (method_.client_streaming()) {
      inner_.RunHandler(call);
      return;
    }
    auto* const bytes = static_cast<grpc_byte_buffer*>(call.request);
    auto& context = static_cast<grpc::ServerContext&>(*call.server_context);
    const absl::StatusOr<Buffer> admitted = Admit(bytes, context);
    absl::Status refusal = admitted.status();
    grpc::Status status;
    void* request = nullptr;
    if (admitted.ok()) {
      request = inner_.Deserialize(call.call->call(), bytes, &status, nullptr);
      if (!status.ok()) refusal = Malformed(*method_.input_type());
    } else {
      grpc_byte_buffer_destroy(bytes);
    }
    if (!refusal.ok()) {
      status =
          rpc_.Serve(method_.name(), Access::kUse, context, [&](RunControl&) { return refusal; });
    }
    inner_.RunHandler({call.call, &context, request, status, nullptr, nullptr});
  }

 private:
  absl::StatusOr<Buffer> Admit(grpc_byte_buffer* bytes, const grpc::ServerContext& context) const {
    if (bytes == nullptr || grpc_byte_buffer_length(bytes) < kWorthWeighingBytes) return Buffer();
    // A caller without a token is not to take the server's memory.
    ABSL_RETURN_IF_ERROR(rpc_.Check(Access::kUse, context));
    const grpc_slice_buffer& slices = bytes->data.raw.slice_buffer;
    grpc::ByteBuffer shared(reinterpret_cast<const grpc::Slice*>(slices.slices), slices.count);
    return screen_.Admit(*method_.input_type(), shared);
  }

  const MethodDescriptor& method_;
  MethodHandler& inner_;
  const Screen screen_;
  const Rpc& rpc_;
};

class ScreenedService final : public grpc::Service {
 public:
  ScreenedService(std::string_view name, grpc::Service& inner, const Screen& screen,
                  const Rpc& rpc) {
    const auto& service = *DescriptorPool::generated_pool()->FindServiceByName(name);
    const auto handler_of = &ScreenedService::GetHandler;
    for (int index = 0; index < service.method_count(); ++index) {
      const MethodDescriptor& method = *service.method(index);
      paths_.push_back(absl::StrCat("/", name, "/", method.name()));
      AddMethod(new grpc::internal::RpcServiceMethod(
          paths_.back().c_str(), TypeOf(method),
          new ScreenedHandler(method, *(inner.*handler_of)(index), screen, rpc)));
    }
  }

 private:
  static RpcMethod::RpcType TypeOf(const MethodDescriptor& method) {
    if (method.client_streaming()) return RpcMethod::BIDI_STREAMING;
    return method.server_streaming() ? RpcMethod::SERVER_STREAMING : RpcMethod::NORMAL_RPC;
  }

  std::deque<std::string> paths_;  // gRPC keeps pointers to them.
};

}  // namespace

Screen::Screen(const ServerParts& parts)
    : max_message_bytes_(parts.config.max_message_size), allocator_(parts.platform.allocator()) {}

int Screen::transport_limit() const {
  constexpr uint64_t kLeastMargin = 64 << 20;
  const uint64_t limit = max_message_bytes_ + std::max(max_message_bytes_, kLeastMargin);
  return static_cast<int>(std::min<uint64_t>(limit, std::numeric_limits<int>::max()));
}

absl::StatusOr<Buffer> Screen::Admit(const google::protobuf::Descriptor& type,
                                     grpc::ByteBuffer& message) const {
  if (message.Length() > max_message_bytes_) {
    return ResourceExhausted("the message has ", message.Length(), " bytes, past the limit of ",
                             FormatBytes(max_message_bytes_), " (--max-message-size)");
  }
  if (message.Length() < kWorthWeighingBytes) return Buffer();
  grpc::ProtoBufferReader reader(&message);
  google::protobuf::io::CodedInputStream wire(&reader);
  ABSL_ASSIGN_OR_RETURN(const uint64_t cost, ProtobufCost(type, wire));
  ABSL_RETURN_IF_ERROR(CheckRequestMemory(cost));
  return Reserve(cost, "the parsed message", allocator_);
}

std::unique_ptr<grpc::Service> Screened(std::string_view name, grpc::Service& service,
                                        const Screen& screen, const Rpc& rpc) {
  return std::make_unique<ScreenedService>(name, service, screen, rpc);
}

int MethodIndex(std::string_view full_name) {
  return DescriptorPool::generated_pool()->FindMethodByName(full_name)->index();
}

bool ScreenedReader::operator()(google::protobuf::Message& message) {
  grpc::ByteBuffer bytes;
  if (!refusal_.ok() || !stream_.Read(&bytes)) return false;
  refusal_ = Parse(bytes, message);
  return refusal_.ok();
}

absl::Status ScreenedReader::Parse(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  ABSL_ASSIGN_OR_RETURN(Buffer reserved, screen_.Admit(*message.GetDescriptor(), bytes));
  if (reserved != nullptr) reserved_ = std::move(reserved);
  grpc::ProtoBufferReader reader(&bytes);
  if (message.ParseFromZeroCopyStream(&reader)) return absl::OkStatus();
  return Malformed(*message.GetDescriptor());
}

}  // namespace opserve
