#include "server/grpc/public_call.h"

#include <utility>

#include "core/base/exceptions.h"
#include "core/base/status.h"

namespace opserve {

grpc::ServerGenericBidiReactor* PublicCall::Start(Kind kind, Handler handle, std::string peer,
                                                  TransferMonitor& transfers) {
  const auto call =
      std::make_shared<PublicCall>(kind, std::move(handle), std::move(peer), transfers);
  call->self_ = call;
  call->Read();
  return call.get();
}

PublicCall::PublicCall(Kind kind, Handler handle, std::string peer, TransferMonitor& transfers)
    : kind_(kind), handle_(std::move(handle)), peer_(std::move(peer)), transfers_(transfers) {}

void PublicCall::Read() {
  const auto abort = [weak = weak_from_this()](const absl::Status& reason) {
    if (const auto self = weak.lock()) self->End(reason);
  };
  const bool may_idle = kind_ == Kind::kBidirectional;
  const std::scoped_lock lock(mutex_);
  if (ended_) return;
  transfer_ = transfers_.Begin(
      {may_idle ? Transfer::Kind::kNextRequest : Transfer::Kind::kRequest, peer_, 0, abort});
  StartRead(&request_);
}

void PublicCall::OnReadDone(bool ok) {
  {
    const std::scoped_lock lock(mutex_);
    transfers_.End(transfer_, ok ? request_.Length() : 0);
  }
  if (!ok && kind_ == Kind::kBidirectional) return End(absl::OkStatus());
  const absl::Status status = ok ? CatchExceptions([this] { return Handle(); })
                                 : InvalidArgument("the call ended without a request");
  if (!status.ok()) End(status);
}

absl::Status PublicCall::Handle() {
  grpc::ByteBuffer request;
  request.Swap(&request_);
  if (request.Length() > kLargeMessageBytes) {
    return ResourceExhausted("the message has ", request.Length(), " bytes, but one to health or ",
                             "reflection may have ", kLargeMessageBytes);
  }
  // An empty message has no slice.
  grpc::Slice bytes;
  request.DumpToSingleSlice(&bytes);
  return handle_(std::string(bytes.begin(), bytes.end()), *this);
}

void PublicCall::Send(const google::protobuf::Message& message) {
  const std::scoped_lock lock(mutex_);
  waiting_.emplace(message.SerializeAsString());
  WriteNext();
}

void PublicCall::WriteNext() {
  if (ended_ || writing_ || !waiting_) return;
  const grpc::ByteBuffer& bytes = writing_.emplace(&*waiting_, 1);
  waiting_.reset();
  if (kind_ != Kind::kUnary) return StartWrite(&bytes);
  ended_ = true;
  StartWriteAndFinish(&bytes, {}, grpc::Status::OK);
}

void PublicCall::OnWriteDone(bool ok) {
  if (!ok) return OnCancel();
  {
    const std::scoped_lock lock(mutex_);
    writing_.reset();
    WriteNext();
  }
  if (kind_ == Kind::kBidirectional) Read();
}

void PublicCall::End(const absl::Status& status) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(ended_, true)) return;
  Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
}

void PublicCall::OnDone() {
  std::shared_ptr<PublicCall> self;
  const std::scoped_lock lock(mutex_);
  self.swap(self_);
}

}  // namespace opserve
