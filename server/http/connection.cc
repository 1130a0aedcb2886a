#include "server/http/connection.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "server/auth/tls_files.h"

namespace opserve::http {
namespace {

using Bio = std::unique_ptr<BIO, decltype(&BIO_free)>;
using Certificate = std::unique_ptr<X509, decltype(&X509_free)>;

Bio BioOf(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

std::vector<Certificate> CertificatesIn(const std::string& pem) {
  std::vector<Certificate> all;
  for (const Bio bio = BioOf(pem);
       X509* const next = PEM_read_bio_X509(bio.get(), nullptr, nullptr, nullptr);) {
    all.emplace_back(next, X509_free);
  }
  return all;
}

absl::StatusOr<std::shared_ptr<SSL_CTX>> MakeContext(const TlsFiles::Pem& pem) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  const std::vector<Certificate> chain = CertificatesIn(pem.certificate_chain);
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(BioOf(pem.key).get(), nullptr, nullptr, nullptr), EVP_PKEY_free);
  bool ok = context != nullptr && !chain.empty() &&
            SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) == 1 &&
            SSL_CTX_use_certificate(context.get(), chain[0].get()) == 1 &&
            SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1;
  for (size_t i = 1; ok && i < chain.size(); ++i)
    ok = SSL_CTX_add1_chain_cert(context.get(), chain[i].get()) == 1;
  for (const Certificate& authority : CertificatesIn(pem.client_authorities)) {
    ok = ok && X509_STORE_add_cert(SSL_CTX_get_cert_store(context.get()), authority.get()) == 1;
  }
  ERR_clear_error();
  if (!ok) return Internal("OpenSSL refused the settings for TLS");
  if (!pem.client_authorities.empty()) {
    SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  }
  // A resumed session would skip the check of the client's certificate.
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context.get(), SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(context.get(), 0);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  return context;
}

void TurnOn(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof(on));
}

int Capped(size_t bytes) { return static_cast<int>(std::min<size_t>(bytes, INT_MAX)); }

}  // namespace

Descriptor::Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

absl::StatusOr<Listener> Listener::Open(const std::string& address) {
  const size_t colon = address.rfind(':');
  const std::string name = colon == address.npos ? "0.0.0.0" : address.substr(0, colon);
  const std::string host(absl::StripSuffix(absl::StripPrefix(name, "["), "]"));
  const std::string port = address.substr(colon + 1);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (uint32_t number = 0; !absl::SimpleAtoi(port, &number) || number > UINT16_MAX ||
                           getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) {
    return InvalidArgument("the address is not valid");
  }
  const absl::Cleanup release = [&] { freeaddrinfo(found); };
  Descriptor socket(::socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  TurnOn(socket.get(), SOL_SOCKET, SO_REUSEADDR);
  sockaddr_in6 bound{};  // Both families keep the port at this offset.
  socklen_t size = sizeof(bound);
  if (bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(socket.get(), SOMAXCONN) != 0 ||
      getsockname(socket.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return absl::UnavailableError("the address is in use or not valid");
  }
  return Listener{std::move(socket), absl::StrCat(name, ":", ntohs(bound.sin6_port))};
}

absl::StatusOr<std::shared_ptr<TlsContext>> TlsContext::Follow(TlsFiles& files) {
  auto self = std::make_shared<TlsContext>();
  ABSL_RETURN_IF_ERROR(files.Subscribe([self](const TlsFiles::Pem& pem) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(std::shared_ptr<SSL_CTX> context, MakeContext(pem));
    const std::scoped_lock lock(self->mutex_);
    self->current_ = std::move(context);
    return absl::OkStatus();
  }));
  return self;
}

std::shared_ptr<SSL_CTX> TlsContext::current() const {
  const std::scoped_lock lock(mutex_);
  return current_;
}

Connection::Connection(Descriptor socket, const TlsContext* tls)
    : socket_(std::move(socket)), tls_(nullptr, SSL_free) {
  TurnOn(socket_.get(), IPPROTO_TCP, TCP_NODELAY);
  if (tls == nullptr) return;
  tls_.reset(SSL_new(tls->current().get()));
  // Going on without TLS would serve in the clear.
  if (tls_ == nullptr || SSL_set_fd(tls_.get(), socket_.get()) != 1) throw std::bad_alloc();
  SSL_set_accept_state(tls_.get());
}

Connection::~Connection() = default;

absl::Status Connection::Await(int result, bool reading, Wait wait) const {
  bool goes_on = result < 0 && (errno == EAGAIN || errno == EINTR);
  if (tls_ != nullptr) {
    const int error = SSL_get_error(tls_.get(), result);
    ERR_clear_error();
    reading = error == SSL_ERROR_WANT_READ;
    goes_on = reading || error == SSL_ERROR_WANT_WRITE;
  }
  if (!goes_on) return absl::CancelledError("the client has closed the connection");
  std::array<pollfd, 2> events = {
      {{socket_.get(), static_cast<int16_t>(reading ? POLLIN : POLLOUT)},
       {wait.cancelled_by, POLLIN}}};
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(wait.deadline - Clock::now());
  if (left.count() <= 0 || poll(events.data(), events.size(), Capped(left.count())) == 0) {
    return absl::DeadlineExceededError("the message has made no progress (--stall-seconds)");
  }
  return events[1].revents != 0 ? absl::CancelledError("the server is stopping") : absl::OkStatus();
}

absl::StatusOr<size_t> Connection::Read(std::span<char> buffer, Wait wait) {
  while (true) {
    const int size = Capped(buffer.size());
    const auto count =
        static_cast<int>(tls_ != nullptr ? SSL_read(tls_.get(), buffer.data(), size)
                                         : recv(socket_.get(), buffer.data(), size, 0));
    if (count > 0) return count;
    ABSL_RETURN_IF_ERROR(Await(count, /*reading=*/true, wait));
  }
}

absl::StatusOr<size_t> Connection::Write(std::string_view bytes, bool more, Wait wait) {
  while (true) {
    const int size = Capped(bytes.size());
    const auto count =
        static_cast<int>(tls_ != nullptr ? SSL_write(tls_.get(), bytes.data(), size)
                                         : send(socket_.get(), bytes.data(), size,
                                                MSG_NOSIGNAL | (more ? MSG_MORE : 0)));
    if (count > 0) return count;
    ABSL_RETURN_IF_ERROR(Await(count, /*reading=*/false, wait));
  }
}

void Connection::Linger(Wait wait) {
  if (tls_ != nullptr) SSL_shutdown(tls_.get());
  ERR_clear_error();
  tls_.reset();
  shutdown(socket_.get(), SHUT_WR);
  std::array<char, 1 << 14> dropped{};
  while (Clock::now() < wait.deadline && Read(dropped, wait).ok()) {
  }
}

bool Connection::HasPeerLeft() const {
  pollfd event{socket_.get(), POLLRDHUP};
  return poll(&event, 1, 0) > 0;
}

std::vector<std::string> Connection::CertificateSubjects() const {
  const X509* const certificate = tls_ == nullptr ? nullptr : SSL_get0_peer_certificate(tls_.get());
  if (certificate == nullptr) return {};
  // In gRPC's format, so that a caller has one identity on both transports.
  const Bio text(BIO_new(BIO_s_mem()), BIO_free);
  X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
  char* data = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(text.get(), &data));
  return {std::string(data, size)};
}

}  // namespace opserve::http
