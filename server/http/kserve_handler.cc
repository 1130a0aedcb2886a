#include "server/http/kserve_handler.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/numbers.h"
#include "core/base/numbers.h"
#include "core/kernel/platform.h"
#include "server/call/call_ids.h"
#include "server/http/browser_guard.h"
#include "server/http/codec/json_response.h"
#include "server/memory/memory_governor.h"

namespace opserve::http {
namespace {

using google::protobuf::Message;
using SystemClock = std::chrono::system_clock;

constexpr std::string_view kRequestIdKey = "x-request-id";

int StatusOf(absl::StatusCode code) {
  using enum absl::StatusCode;
  switch (code) {
    case kInvalidArgument:
    case kOutOfRange:
    case kFailedPrecondition:
    case kAlreadyExists:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kAborted:
      return 409;
    case kResourceExhausted:
      return 429;
    case kUnimplemented:
      return 501;
    case kUnavailable:
    case kCancelled:
      return 503;
    case kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

Response Refusal(const absl::Status& status) {
  return ErrorResponse(StatusOf(status.code()), status.message());
}

// The header is gRPC's: up to eight digits and a unit, such as 250m for milliseconds.
absl::StatusOr<SystemClock::time_point> DeadlineOf(std::string_view timeout) {
  constexpr std::string_view kUnits = "HMSmun";
  constexpr std::array kSeconds = {3600.0, 60.0, 1.0, 1e-3, 1e-6, 1e-9};
  constexpr double kMaxSeconds = 1e8;
  if (timeout.empty()) return SystemClock::time_point::max();
  const size_t unit = kUnits.find(timeout.back());
  uint32_t count = 0;
  if (unit == kUnits.npos || !absl::SimpleAtoi(timeout.substr(0, timeout.size() - 1), &count)) {
    return InvalidArgument("grpc-timeout is ", Quote(timeout), ", and must be such as 5S or 250m");
  }
  const std::chrono::duration<double> seconds(std::min(count * kSeconds[unit], kMaxSeconds));
  return SystemClock::now() + std::chrono::duration_cast<SystemClock::duration>(seconds);
}

// A body's place in the ReadQueue. The queue and the transfer monitor may call it after the call
// has ended, and so share it.
struct QueuedRead {
  std::mutex mutex;
  std::condition_variable changed;
  Request* request;  // Null once the read has ended.
  std::optional<TransferMonitor::Id> transfer;
  absl::Status aborted;
};

class HttpCall final : public Call {
 public:
  HttpCall(Request& request, const Route& route, SystemClock::time_point deadline,
           const ServerParts& parts, uint64_t max_bytes)
      : request_(request),
        route_(route),
        parts_(parts),
        max_bytes_(max_bytes),
        deadline_(deadline),
        ids_(MakeCallIds(request.Header(kRequestIdKey), request.Header("traceparent"))),
        control_{Cancellation(deadline)} {
    control_.poll = [this] {
      if (request_.IsAbandoned()) control_.cancellation.Cancel();
    };
  }

  Response Serve(const Method& method, const Service::Handler& handle) {
    const absl::Status status = parts_.interceptor.Serve(
        method.name, method.access, *this, since_arrival_, [&]() -> absl::Status {
          ABSL_ASSIGN_OR_RETURN(const CallInterceptor::Ticket ticket,
                                parts_.interceptor.Admit(method.access, *this));
          const absl::Status handled = handle(*this);
          return failure_.ok() ? handled : failure_;
        });
    if (!status.ok())
      response_ = ErrorResponse(own_status_.value_or(StatusOf(status.code())), status.message());
    if (absl::IsUnauthenticated(status))
      response_.headers.emplace_back("WWW-Authenticate", "Bearer");
    response_.headers.emplace_back(kRequestIdKey, ids_.request);
    return std::move(response_);
  }

  std::string_view Header(std::string_view key) const override { return request_.Header(key); }
  const CallIds& ids() const override { return ids_; }
  const std::string& peer() const override { return request_.peer(); }
  std::vector<std::string> CertificateSubjects() const override {
    return request_.CertificateSubjects();
  }
  SystemClock::time_point deadline() const override { return deadline_; }
  RunControl& control() override { return control_; }
  // No method with a REST path has trailers, or streams.
  void AddTrailer(const std::string& /*key*/, const std::string& /*value*/) override {}
  bool Write(const Message& /*message*/) override { return false; }
  void StopReading(const absl::Status& reason) override { failure_.Update(reason); }
  absl::Status failure() const override { return failure_; }

  bool Read(Message& message, Reservation& reservation) override {
    failure_.Update(Parse(message, reservation));
    return failure_.ok();
  }

  void Respond(const Message& message, Tensors /*tensors*/) override {
    failure_.Update(Encode(message));
  }

 private:
  absl::Status CheckSize(uint64_t bytes) {
    if (bytes <= max_bytes_) return absl::OkStatus();
    own_status_ = 413;
    return ResourceExhausted("the body has at least ", bytes, " bytes, past the limit of ",
                             FormatBytes(max_bytes_), " (--max-message-size)");
  }

  absl::StatusOr<Body> ReadNow() {
    Body body;
    const auto make_room = [&](size_t bytes) -> absl::Status {
      ABSL_RETURN_IF_ERROR(CheckSize(bytes));
      if (bytes < kLargeMessageBytes) return absl::OkStatus();
      ABSL_ASSIGN_OR_RETURN(body.reservation,
                            parts_.platform.allocator().Reserve(bytes, "the request"));
      return absl::OkStatus();
    };
    absl::StatusOr<std::string> bytes = request_.ReadBody(make_room);
    if (absl::IsDeadlineExceeded(bytes.status())) own_status_ = 408;
    ABSL_ASSIGN_OR_RETURN(body.bytes, std::move(bytes));
    return body;
  }

  // A large body stays with its client until there is memory for it, as in gRPC.
  absl::StatusOr<Body> ReadInTurn(std::optional<size_t> size) {
    ReadQueue& reads = parts_.memory.reads();
    TransferMonitor& transfers = parts_.memory.transfers();
    const auto read = std::make_shared<QueuedRead>();
    read->request = &request_;
    const auto abort = [read](const absl::Status& reason) {
      const std::scoped_lock lock(read->mutex);
      read->aborted = reason;
      if (read->request != nullptr) read->request->StopReading();
    };
    const ReadQueue::Ticket ticket = reads.Enter({Transfer::Kind::kRequest, peer(), 0, abort}, size,
                                                 [read, &transfers](TransferMonitor::Id id) {
                                                   std::unique_lock lock(read->mutex);
                                                   if (read->request != nullptr) {
                                                     read->transfer = id;
                                                     return read->changed.notify_all();
                                                   }
                                                   lock.unlock();
                                                   transfers.End(id, 0);
                                                 });
    size_t arrived = 0;
    const absl::Cleanup end = [&] {
      std::unique_lock lock(read->mutex);
      read->request = nullptr;
      const std::optional<TransferMonitor::Id> transfer = read->transfer;
      lock.unlock();
      reads.Leave(ticket);
      if (transfer) transfers.End(*transfer, arrived);
      reads.Advance();
    };
    std::unique_lock lock(read->mutex);
    while (!read->changed.wait_for(lock, std::chrono::milliseconds(25),
                                   [&] { return read->transfer.has_value(); })) {
      control_.poll();
      ABSL_RETURN_IF_ERROR(control_.cancellation.Check());
    }
    lock.unlock();
    absl::StatusOr<Body> body = ReadNow();
    lock.lock();
    if (absl::IsDeadlineExceeded(read->aborted)) own_status_ = 408;
    ABSL_RETURN_IF_ERROR(read->aborted);
    lock.unlock();
    if (body.ok()) body->reservation = reads.Hold(arrived = body->bytes.size()).reservation;
    return body;
  }

  absl::Status Parse(Message& message, Reservation& reservation) {
    HostAllocator& allocator = parts_.platform.allocator();
    const std::optional<uint64_t> size = request_.body_bytes();
    ABSL_RETURN_IF_ERROR(CheckSize(size.value_or(0)));
    ABSL_ASSIGN_OR_RETURN(Body sent,
                          size && *size < kLargeMessageBytes ? ReadNow() : ReadInTurn(size));
    const absl::StatusOr<Body> body =
        Decompress(std::move(sent), Header("Content-Encoding"), max_bytes_, allocator);
    if (absl::IsResourceExhausted(body.status())) own_status_ = 413;
    ABSL_RETURN_IF_ERROR(body.status());
    ABSL_ASSIGN_OR_RETURN(
        ParsedRequest parsed,
        ParseRequest(route_, body->bytes, Header(kHeaderLength), allocator, message));
    binary_outputs_ = std::move(parsed.binary_outputs);
    reservation = std::move(parsed.reservation);
    return control_.cancellation.Check();
  }

  absl::Status Encode(const Message& message) {
    const std::string_view encoding =
        route_.answer == Route::Answer::kInference ? ChooseEncoding(Header("Accept-Encoding")) : "";
    if (const size_t most = MaxEncodedBytes(message, binary_outputs_); most >= kLargeMessageBytes) {
      ABSL_ASSIGN_OR_RETURN(
          response_.body.reservation,
          parts_.platform.allocator().Reserve(encoding.empty() ? most : 2 * most, "the response"));
    }
    EncodedResponse encoded = EncodeResponse(route_.answer, message, binary_outputs_);
    if (encoded.bytes.size() > 2 * max_bytes_) {
      return ResourceExhausted("the answer takes ", FormatBytes(encoded.bytes.size()),
                               " as JSON; ask for binary_data_output");
    }
    response_.body.bytes = std::move(encoded.bytes);
    if (encoded.negative) response_.status = 400;
    if (encoded.header_length > 0) {
      response_.content_type = "application/octet-stream";
      response_.headers.emplace_back(kHeaderLength, absl::StrCat(encoded.header_length));
    }
    if (encoding.empty()) return absl::OkStatus();
    response_.headers.emplace_back("Content-Encoding", encoding);
    ABSL_ASSIGN_OR_RETURN(response_.body.bytes, Compress(response_.body.bytes, encoding));
    return absl::OkStatus();
  }

  Request& request_;
  const Route& route_;
  const ServerParts& parts_;
  const uint64_t max_bytes_;
  const SystemClock::time_point deadline_;
  const Stopwatch since_arrival_;
  const CallIds ids_;
  RunControl control_;
  BinaryOutputs binary_outputs_;
  Response response_;
  absl::Status failure_;
  std::optional<int> own_status_;  // Where HTTP has a more precise one than gRPC's code gives.
};

}  // namespace

Server::Handler MakeKServeHandler(std::span<const Service> services, const ServerParts& parts,
                                  KServeOptions options) {
  absl::flat_hash_map<std::string_view, const std::pair<Method, Service::Handler>*> methods;
  for (const Service& service : services) {
    for (const auto& entry : service.methods()) methods[entry.first.name] = &entry;
  }
  return [methods = std::move(methods), &parts, options](Request& request) {
    absl::Status allowed = CheckNotFromPage(request);
    if (options.on_loopback) allowed.Update(CheckHostIsLocal(request));
    const absl::StatusOr<Route> route =
        allowed.ok() ? FindRoute(request.verb(), request.target()) : allowed;
    if (!route.ok()) return Refusal(route.status());
    if (route->verb != request.verb()) {
      Response response = ErrorResponse(
          405, absl::StrCat("this path takes ", route->verb, ", not ", Quote(request.verb())));
      response.headers.emplace_back("Allow", route->verb);
      return response;
    }
    const absl::StatusOr<SystemClock::time_point> deadline =
        DeadlineOf(request.Header("grpc-timeout"));
    if (!deadline.ok()) return Refusal(deadline.status());
    const auto& [method, handle] = *methods.at(route->method);
    return HttpCall(request, *route, *deadline, parts, options.max_message_bytes)
        .Serve(method, handle);
  };
}

}  // namespace opserve::http
