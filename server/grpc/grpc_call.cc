// gRPC has few threads, so its reactions only note what has happened, and wake or start the
// handler's thread. The exception is a lone request to run a model. The read queue and the transfer
// monitor call back into a call, so its lock is never held while it calls them.

#include "server/grpc/grpc_call.h"

#include <spdlog/spdlog.h>

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/numbers.h"
#include "core/kernel/platform.h"
#include "server/call/call_ids.h"
#include "server/call/call_threads.h"
#include "server/grpc/grpc_message.h"
#include "server/memory/memory_governor.h"

namespace opserve {
namespace {

using google::protobuf::Message;
using Kind = Transfer::Kind;
using Lock = std::unique_lock<std::mutex>;

constexpr const char* kRequestIdKey = "x-request-id";

class GrpcCall final : public Call,
                       public RawReactor,
                       public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(const Method& method, const Service::Handler& handle, const ServerParts& parts,
           uint64_t max_message_bytes, grpc::CallbackServerContext& context)
      : method_(method),
        handle_(handle),
        parts_(parts),
        max_message_bytes_(max_message_bytes),
        context_(context),
        ids_(MakeCallIds(Header(kRequestIdKey), Header("traceparent"))),
        peer_(context.peer()),
        control_{Cancellation(context.deadline())} {}

  void Start() {
    {
      const Lock lock(mutex_);
      self_ = shared_from_this();
    }
    // In the trailers, since a client does not retry a call that has brought it headers.
    context_.AddTrailingMetadata(kRequestIdKey, ids_.request);
    absl::StatusOr<CallInterceptor::Ticket> ticket =
        parts_.interceptor.Admit(method_.access, *this);
    if (!ticket.ok()) return Refuse(ticket.status());
    ticket_ = *std::move(ticket);
    if (method_.access == Access::kPublic) return Serve();
    if (method_.requests == Method::Requests::kStream) return ServeOnThread();
    awaits_first_request_ = true;
    BeginRead();
  }

  std::string_view Header(std::string_view key) const override {
    const auto found = context_.client_metadata().find({key.data(), key.size()});
    if (found == context_.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  const CallIds& ids() const override { return ids_; }
  const std::string& peer() const override { return peer_; }
  std::chrono::system_clock::time_point deadline() const override { return context_.deadline(); }
  RunControl& control() override { return control_; }

  std::vector<std::string> CertificateSubjects() const override {
    const Lock lock(mutex_);
    std::vector<std::string> subjects;
    if (const auto client = context_.auth_context()) {
      for (const grpc::string_ref& name : client->FindPropertyValues("x509_subject")) {
        subjects.emplace_back(name.data(), name.size());
      }
    }
    return subjects;
  }

  void AddTrailer(const std::string& key, const std::string& value) override {
    const Lock lock(mutex_);
    context_.AddTrailingMetadata(key, value);
  }

  bool Read(Message& message, Reservation& reservation) override {
    Lock lock(mutex_);
    if (read_state_ == ReadState::kIdle && failure_.ok()) {
      lock.unlock();
      BeginRead();
      lock.lock();
    }
    changed_.wait(lock, [&] { return read_state_ != ReadState::kReading || !failure_.ok(); });
    if (read_state_ != ReadState::kArrived || !failure_.ok()) return false;
    read_state_ = ReadState::kIdle;
    lock.unlock();
    absl::StatusOr<Reservation> parsed = Parse(message);
    if (!parsed.ok()) {
      StopReading(parsed.status());
      return false;
    }
    reservation = *std::move(parsed);
    return true;
  }

  bool Write(const Message& message) override {
    Respond(message, Tensors::kCopied);
    if (!response_) return false;
    Response& response = *response_;
    // The caller keeps its message beside the copy until the write ends.
    const Reservation original = Reserve(response.size).reservation;
    BeginWrite();
    Lock lock(mutex_);
    written_.reset();
    StartWrite(&response.bytes);
    changed_.wait(lock, [&] { return written_.has_value(); });
    const bool written = written_ == true;
    lock.unlock();
    EndWrite();
    return written;
  }

  void Respond(const Message& message, Tensors tensors) override {
    // Reserve the memory before copying, so that no other call takes it meanwhile.
    const size_t copied = tensors == Tensors::kCopied ? message.ByteSizeLong() : 0;
    const Reservation original = Reserve(copied).reservation;
    Reservation copy = Reserve(copied).reservation;
    absl::StatusOr<grpc::ByteBuffer> bytes = SerializeMessage(message);
    if (!bytes.ok()) return StopReading(bytes.status());
    Response& response = response_.emplace();
    response.bytes.Swap(&*bytes);
    response.size = response.bytes.Length();
    response.reservation = std::move(copy);
  }

  void StopReading(const absl::Status& reason) override {
    Lock lock(mutex_);
    failure_.Update(reason);
    const std::optional<ReadQueue::Ticket> read_ticket = read_ticket_;
    const bool unserved = std::exchange(awaits_first_request_, false);
    lock.unlock();
    changed_.notify_all();
    if (read_ticket) parts_.memory.reads().Leave(*read_ticket);
    if (unserved) Refuse(reason);
  }

  absl::Status failure() const override {
    const Lock lock(mutex_);
    return failure_;
  }

 private:
  enum class ReadState : uint8_t { kIdle, kReading, kArrived, kEnded };

  struct Response {
    grpc::ByteBuffer bytes;
    size_t size = 0;
    Reservation reservation;
    std::optional<TransferMonitor::Id> transfer;
  };

  void ServeOnThread() {
    const absl::Status started = CatchExceptions(
        [&] { return parts_.threads.Run([self = shared_from_this()] { self->Serve(); }); });
    if (!started.ok()) Refuse(started);
  }

  void Serve() {
    Complete([&] {
      absl::Status handled = handle_(*this);
      // A handler sees a failed read as the end of the stream, so the failure is the real cause.
      const absl::Status cause = failure();
      return cause.ok() || (handled.ok() && response_) ? handled : cause;
    });
  }

  void Refuse(const absl::Status& refusal) {
    Complete([&] { return refusal; });
  }

  void Complete(absl::FunctionRef<absl::Status()> handle) {
    const absl::Status status =
        parts_.interceptor.Serve(method_.name, method_.access, *this, since_arrival_, handle);
    // Release these before the client gets the status, so that its next call finds room.
    ticket_.reset();
    DropRequest();
    if (!status.ok()) response_.reset();
    BeginWrite();
    const Lock lock(mutex_);
    finished_ = true;
    if (response_) return StartWriteAndFinish(&response_->bytes, {}, grpc::Status::OK);
    Finish({static_cast<grpc::StatusCode>(status.code()), std::string(status.message())});
  }

  void BeginRead() {
    Lock lock(mutex_);
    read_state_ = ReadState::kReading;
    const std::optional<size_t> previous_size = last_request_size_;
    lock.unlock();
    const bool is_stream = method_.requests == Method::Requests::kStream;
    const Kind kind =
        is_stream ? Kind::kNextRequest : (previous_size ? Kind::kUploadPart : Kind::kRequest);
    const std::weak_ptr<GrpcCall> weak = weak_from_this();
    Transfer transfer{kind, peer_, 0, [weak](const absl::Status& reason) {
                        if (const auto self = weak.lock()) self->StopReading(reason);
                      }};
    if (kind == Kind::kUploadPart || method_.requests == Method::Requests::kSmall) {
      return ReadNow(parts_.memory.transfers().Begin(std::move(transfer)));
    }
    const ReadQueue::Ticket read_ticket = parts_.memory.reads().Enter(
        std::move(transfer), previous_size,
        [self = shared_from_this()](TransferMonitor::Id id) { self->ReadNow(id); });
    lock.lock();
    read_ticket_ = read_ticket;
    if (failure_.ok()) return;
    lock.unlock();
    parts_.memory.reads().Leave(read_ticket);
  }

  void ReadNow(TransferMonitor::Id transfer) {
    Lock lock(mutex_);
    if (!finished_ && failure_.ok()) {
      read_transfer_ = transfer;
      return StartRead(&request_);
    }
    lock.unlock();
    parts_.memory.transfers().End(transfer, 0);
  }

  void OnReadDone(bool ok) override {
    Lock lock(mutex_);
    const size_t size = ok ? request_.Length() : 0;
    const TransferMonitor::Id transfer = read_transfer_;
    const bool is_part = last_request_size_ && method_.requests != Method::Requests::kStream;
    lock.unlock();
    // Count the bytes as held before they stop counting as expected, to leave no gap.
    ReadQueue::Held held;
    if (ok) held = is_part ? Reserve(size) : parts_.memory.reads().Hold(size);
    parts_.memory.transfers().End(transfer, size);
    if (!ok && context_.IsCancelled()) OnCancel();
    lock.lock();
    std::swap(held_, held);
    last_request_size_ = size;
    read_state_ = ok ? ReadState::kArrived : ReadState::kEnded;
    const bool is_first = std::exchange(awaits_first_request_, false);
    lock.unlock();
    changed_.notify_all();
    parts_.memory.reads().Advance();
    if (!is_first) return;
    // Waking another thread takes longer than a tiny plan does. gRPC has at least four threads, and
    // can spare one: no other call is alone until this one has ended.
    if (method_.requests == Method::Requests::kInference &&
        parts_.interceptor.calls_in_progress() == 1) {
      return shared_from_this()->Serve();
    }
    ServeOnThread();
  }

  ReadQueue::Held Reserve(size_t bytes) const {
    return {bytes < kLargeMessageBytes ? nullptr
                                       : parts_.platform.allocator().ReserveUnchecked(bytes)};
  }

  absl::StatusOr<Reservation> Parse(Message& message) {
    ReadQueue::Held held = std::exchange(held_, {});
    if (request_.Length() > max_message_bytes_) {
      return ResourceExhausted("the message has ", request_.Length(), " bytes, past the limit of ",
                               FormatBytes(max_message_bytes_), " (--max-message-size)");
    }
    ABSL_RETURN_IF_ERROR(parts_.memory.reads().AwaitRoom(held, control_.cancellation));
    ABSL_ASSIGN_OR_RETURN(Reservation objects,
                          ParseMessage(request_, message, parts_.platform.allocator()));
    if (objects == nullptr) return held.reservation;
    return std::make_shared<std::pair<Reservation, Reservation>>(std::move(held.reservation),
                                                                 std::move(objects));
  }

  // Frees a message that the handler has not taken.
  void DropRequest() {
    ReadQueue::Held held;
    const Lock lock(mutex_);
    std::swap(held_, held);
    if (read_state_ != ReadState::kReading) request_.Clear();
  }

  void BeginWrite() {
    if (!response_) return;
    Response& response = *response_;
    const auto abort = [weak = weak_from_this()](const absl::Status& reason) {
      if (const auto self = weak.lock()) self->Cancel(reason);
    };
    response.transfer =
        parts_.memory.transfers().Begin({Kind::kResponse, peer_, response.size, abort});
  }

  void EndWrite() {
    if (response_ && response_->transfer) {
      parts_.memory.transfers().End(*response_->transfer, response_->size);
    }
    response_.reset();
  }

  // Cancels the call, because a status would be queued behind the stalled response.
  void Cancel(const absl::Status& reason) {
    const Lock lock(mutex_);
    if (self_ == nullptr) return;
    if (finished_) {
      spdlog::info("{} {} from {} is cancelled: {}", method_.name, ids_.request, peer_,
                   reason.message());
    }
    failure_.Update(reason);
    context_.TryCancel();
  }

  void OnWriteDone(bool ok) override {
    if (!ok) OnCancel();
    const Lock lock(mutex_);
    written_ = ok;
    changed_.notify_all();
  }

  void OnCancel() override {
    {
      // The lock shows TSan that this comes after Start. It cannot see gRPC's own ordering.
      const Lock lock(mutex_);
      control_.cancellation.Cancel();
    }
    StopReading(control_.cancellation.Check());
  }

  void OnDone() override {
    std::shared_ptr<GrpcCall> self;
    {
      const Lock lock(mutex_);
      self.swap(self_);
    }
    DropRequest();
    EndWrite();
  }

  const Method& method_;
  const Service::Handler& handle_;
  const ServerParts& parts_;
  const uint64_t max_message_bytes_;
  grpc::CallbackServerContext& context_;  // Gone after OnDone.
  const Stopwatch since_arrival_;
  const CallIds ids_;
  const std::string peer_;
  RunControl control_;
  CallInterceptor::Ticket ticket_;
  // These two belong to gRPC while it reads or writes, and otherwise to the handler.
  grpc::ByteBuffer request_;
  std::optional<Response> response_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<GrpcCall> self_;     // Until OnDone.
  bool awaits_first_request_ = false;  // Whoever clears it must complete the call.
  bool finished_ = false;
  absl::Status failure_;
  ReadState read_state_ = ReadState::kIdle;
  std::optional<ReadQueue::Ticket> read_ticket_;
  TransferMonitor::Id read_transfer_ = 0;
  ReadQueue::Held held_;
  std::optional<size_t> last_request_size_;
  std::optional<bool> written_;
};

}  // namespace

RawReactor* StartCall(const Method& method, const Service::Handler& handle,
                      const ServerParts& parts, uint64_t max_message_bytes,
                      grpc::CallbackServerContext& context) {
  const auto call = std::make_shared<GrpcCall>(method, handle, parts, max_message_bytes, context);
  call->Start();
  return call.get();
}

}  // namespace opserve
