#include "server/http/http_server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/status.hpp>
#include <boost/beast/http/string_body.hpp>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "core/base/exceptions.h"
#include "server/call/call_threads.h"
#include "server/http/codec/json_response.h"
#include "server/http/connection.h"
#include "server/memory/tcp_counters.h"

namespace opserve::http {
namespace {

namespace beast = boost::beast::http;

constexpr size_t kMaxHeadBytes = 16 << 10;
// A message that moves less than this within --stall-seconds has stalled.
constexpr size_t kProgressBytes = 4 << 10;
// An announced size is only believed step by step, so that a client must send what it makes us
// hold.
constexpr size_t kFirstBodyBytes = 4 << 20;
// Longer than load balancers keep a connection, so that they are the ones who close it.
constexpr std::chrono::minutes kMaxIdleTime(15);
constexpr std::chrono::seconds kLingerTime(2);

Clock::time_point After(double seconds) {
  return Clock::now() +
         std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
}

// A descriptor that becomes readable for good.
class Signal {
 public:
  void Raise() {
    raised_ = true;
    eventfd_write(event_.get(), 1);
  }
  bool raised() const { return raised_; }
  int descriptor() const { return event_.get(); }

 private:
  const Descriptor event_{eventfd(0, EFD_CLOEXEC)};
  std::atomic<bool> raised_ = false;
};

// What the connections of a server have in common.
struct Shared {
  ServerOptions options;
  Server::Handler handler;
  Signal draining;
  Signal drained;
};

// One request and its response. `unread` has the bytes that were read ahead.
class Exchange final : public Request {
 public:
  Exchange(Connection& connection, const std::string& peer, std::string& unread,
           const Shared& shared)
      : connection_(connection), peer_(peer), unread_(unread), shared_(shared) {
    parser_.header_limit(kMaxHeadBytes);
    parser_.body_limit(boost::none);
  }

  // Returns whether the connection can take another request.
  bool Serve(Clock::time_point idle_until, Clock::time_point close_after) {
    if (unread_.empty() && !ReadMore({idle_until, shared_.draining.descriptor()}).ok())
      return false;
    RenewDeadline();
    const absl::Status head =
        ParseUntil([this] { return parser_.is_header_done(); }, /*renews=*/false);
    if (absl::IsCancelled(head)) return false;
    Response response = head.ok() ? shared_.handler(*this)
                                  : ErrorResponse(absl::IsDeadlineExceeded(head)
                                                      ? 408
                                                      : (absl::IsOutOfRange(head) ? 431 : 400),
                                                  head.message());
    const bool all_read = head.ok() && (has_read_body_ || body_bytes() == 0);
    const bool stays = all_read && parser_.get().keep_alive() && !stopped_ &&
                       !shared_.draining.raised() && Clock::now() < close_after;
    if (!Send(response, stays).ok()) return false;
    response = {};
    if (!all_read) connection_.Linger({Clock::now() + kLingerTime, shared_.draining.descriptor()});
    return stays;
  }

  std::string_view verb() const override { return parser_.get().method_string(); }
  std::string_view target() const override { return parser_.get().target(); }
  std::string_view Header(std::string_view key) const override { return parser_.get()[key]; }
  const std::string& peer() const override { return peer_; }
  std::vector<std::string> CertificateSubjects() const override {
    return connection_.CertificateSubjects();
  }

  std::optional<uint64_t> body_bytes() const override {
    return parser_.chunked() ? std::nullopt : std::optional(parser_.content_length().value_or(0));
  }

  absl::StatusOr<std::string> ReadBody(absl::FunctionRef<absl::Status(size_t)> make_room) override {
    RenewDeadline();
    if (absl::EqualsIgnoreCase(Header("Expect"), "100-continue")) {
      ABSL_RETURN_IF_ERROR(Write("HTTP/1.1 100 Continue\r\n\r\n", /*more=*/false));
    }
    const std::optional<uint64_t> size = body_bytes();
    absl::StatusOr<std::string> body = size ? ReadKnown(*size, make_room) : ReadChunks(make_room);
    has_read_body_ = body.ok();
    return body;
  }

  void StopReading() override {
    stopped_ = true;
    shutdown(connection_.descriptor(), SHUT_RD);
  }

  bool IsAbandoned() const override {
    return shared_.drained.raised() || connection_.HasPeerLeft();
  }

 private:
  Connection::Wait wait() const { return {deadline_, shared_.drained.descriptor()}; }

  void RenewDeadline() {
    deadline_ = After(shared_.options.stall_seconds);
    moved_ = 0;
  }

  void CountProgress(size_t bytes) {
    moved_ += bytes;
    if (moved_ >= kProgressBytes) RenewDeadline();
  }

  absl::StatusOr<size_t> ReadMore(Connection::Wait until) {
    std::array<char, kMaxHeadBytes> block;
    ABSL_ASSIGN_OR_RETURN(const size_t count, connection_.Read(block, until));
    unread_.append(block.data(), count);
    return count;
  }

  absl::Status ParseUntil(absl::FunctionRef<bool()> done, bool renews) {
    while (!done()) {
      boost::beast::error_code error = beast::error::need_more;
      if (!unread_.empty()) {
        error = {};
        unread_.erase(0, parser_.put(boost::asio::buffer(unread_), error));
      }
      if (error == beast::error::header_limit ||
          (error == beast::error::need_more && unread_.size() > kMaxHeadBytes)) {
        return OutOfRange("the request's head is longer than ", kMaxHeadBytes, " bytes");
      }
      if (!error) continue;
      if (error != beast::error::need_more)
        return InvalidArgument("the request is not HTTP/1.1: ", error.message());
      ABSL_ASSIGN_OR_RETURN(const size_t count, ReadMore(wait()));
      if (renews) CountProgress(count);
    }
    return absl::OkStatus();
  }

  // The bytes go straight from the socket to their place.
  absl::StatusOr<std::string> ReadKnown(size_t size,
                                        absl::FunctionRef<absl::Status(size_t)> make_room) {
    std::string body = unread_.substr(0, size);
    unread_.erase(0, body.size());
    for (size_t done = body.size(); done < size;) {
      if (done == body.size()) {
        const size_t room = std::min(size, std::max(kFirstBodyBytes, 4 * done));
        ABSL_RETURN_IF_ERROR(make_room(room));
        body.resize(room);
      }
      ABSL_ASSIGN_OR_RETURN(const size_t count,
                            connection_.Read(std::span(body).subspan(done), wait()));
      CountProgress(count);
      done += count;
    }
    return body;
  }

  absl::StatusOr<std::string> ReadChunks(absl::FunctionRef<absl::Status(size_t)> make_room) {
    std::string& body = parser_.get().body();
    while (!parser_.is_done()) {
      const size_t next = body.size() + std::max(kMaxHeadBytes, body.size() / 8);
      ABSL_RETURN_IF_ERROR(
          ParseUntil([&] { return parser_.is_done() || body.size() >= next; }, /*renews=*/true));
      ABSL_RETURN_IF_ERROR(make_room(body.size()));
    }
    return std::move(body);
  }

  absl::Status Write(std::string_view bytes, bool more) {
    while (!bytes.empty()) {
      ABSL_ASSIGN_OR_RETURN(const size_t count, connection_.Write(bytes, more, wait()));
      CountProgress(count);
      bytes.remove_prefix(count);
    }
    return absl::OkStatus();
  }

  absl::Status Send(const Response& response, bool stays) {
    const std::string_view reason = beast::obsolete_reason(beast::int_to_status(response.status));
    std::string head = absl::StrCat(
        "HTTP/1.1 ", response.status, " ", reason, "\r\nContent-Type: ", response.content_type,
        "\r\nContent-Length: ", response.body.bytes.size(),
        "\r\nX-Content-Type-Options: nosniff\r\nConnection: ", stays ? "keep-alive" : "close",
        "\r\n");
    for (const auto& [key, value] : response.headers)
      absl::StrAppend(&head, key, ": ", value, "\r\n");
    head += "\r\n";
    const std::string_view body = verb() == "HEAD" ? std::string_view() : response.body.bytes;
    RenewDeadline();
    ABSL_RETURN_IF_ERROR(Write(head, /*more=*/!body.empty()));
    return Write(body, /*more=*/false);
  }

  Connection& connection_;
  const std::string& peer_;
  std::string& unread_;
  const Shared& shared_;
  beast::request_parser<beast::string_body> parser_;
  Clock::time_point deadline_;
  size_t moved_ = 0;  // Since the deadline was set.
  bool has_read_body_ = false;
  std::atomic<bool> stopped_ = false;
};

class RunningServer final : public Server {
 public:
  RunningServer(ServerOptions options, Handler handler, Listener listener,
                std::shared_ptr<TlsContext> tls)
      : shared_{std::move(options), std::move(handler)},
        listener_(std::move(listener)),
        tls_(std::move(tls)),
        acceptor_([this] { Accept(); }) {}

  ~RunningServer() override {
    shared_.draining.Raise();
    acceptor_.join();
    listener_.socket = Descriptor();
    std::unique_lock lock(mutex_);
    closed_.wait_until(lock, After(shared_.options.drain_seconds),
                       [this] { return connections_ == 0; });
    shared_.drained.Raise();
  }

  const std::string& address() const override { return listener_.address; }

 private:
  void Accept() {
    std::array<pollfd, 2> events = {
        {{listener_.socket.get(), POLLIN}, {shared_.draining.descriptor(), POLLIN}}};
    for (; !shared_.draining.raised(); poll(events.data(), events.size(), -1)) {
      Descriptor socket(
          accept4(listener_.socket.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (socket.get() >= 0) {
        CatchExceptions([&] { return HandOver(std::move(socket)); }).IgnoreError();
      } else if (errno != EAGAIN) {
        // Without a free descriptor the listener stays readable, and this loop would spin.
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
      }
    }
  }

  absl::Status HandOver(Descriptor socket) {
    std::unique_lock lock(mutex_);
    if (connections_ >= shared_.options.max_connections) {
      constexpr std::string_view kBusy =
          "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 46\r\nConnection: close\r\n\r\n"
          R"json({"error":"too many connections (--max-calls)"})json";
      if (tls_ == nullptr) send(socket.get(), kBusy.data(), kBusy.size(), MSG_NOSIGNAL);
      return absl::OkStatus();
    }
    ++connections_;
    lock.unlock();
    const std::shared_ptr<void> place(this, [](RunningServer* self) {
      const std::scoped_lock leaving(self->mutex_);
      --self->connections_;
      self->closed_.notify_all();
    });
    return threads_.Run(
        [this, place, connection = std::make_shared<Connection>(std::move(socket), tls_.get())] {
          CatchExceptions([&] {
            Converse(*connection);
            return absl::OkStatus();
          }).IgnoreError();
        });
  }

  void Converse(Connection& connection) const {
    const ServerOptions& options = shared_.options;
    const Clock::time_point close_after = options.max_connection_age_seconds > 0
                                              ? After(options.max_connection_age_seconds)
                                              : Clock::time_point::max();
    const std::string peer = PeerOf(connection.descriptor());
    std::string unread;
    Clock::time_point idle_until = After(options.stall_seconds);
    while (Exchange(connection, peer, unread, shared_).Serve(idle_until, close_after))
      idle_until = Clock::now() + kMaxIdleTime;
  }

  Shared shared_;
  Listener listener_;
  const std::shared_ptr<TlsContext> tls_;
  std::mutex mutex_;
  std::condition_variable closed_;
  int connections_ = 0;
  CallThreads threads_;  // Its destructor waits for the connections.
  std::thread acceptor_;
};

}  // namespace

Response ErrorResponse(int status, std::string_view message) {
  return {.status = status, .body = {EncodeError(message)}};
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(ServerOptions options, Handler handler) {
  absl::StatusOr<Listener> listener = Listener::Open(options.listen);
  if (!listener.ok()) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", Quote(options.listen), " (",
                                               options.flag, "): ", listener.status().message()));
  }
  std::shared_ptr<TlsContext> tls;
  if (options.tls != nullptr) {
    ABSL_ASSIGN_OR_RETURN(tls, TlsContext::Follow(*options.tls));
  }
  return std::make_unique<RunningServer>(std::move(options), std::move(handler),
                                         *std::move(listener), std::move(tls));
}

}  // namespace opserve::http
