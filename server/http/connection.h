#ifndef OPSERVE_SERVER_HTTP_CONNECTION_H_
#define OPSERVE_SERVER_HTTP_CONNECTION_H_

#include <chrono>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"

struct ssl_ctx_st;
struct ssl_st;

namespace opserve {
class TlsFiles;
}  // namespace opserve

namespace opserve::http {

using Clock = std::chrono::steady_clock;

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_;
};

struct Listener {
  // `address` is HOST:PORT, or a port alone for every interface.
  static absl::StatusOr<Listener> Open(const std::string& address);

  Descriptor socket;
  std::string address;  // With the port that was chosen, if it was given as 0.
};

// The server's TLS settings, which follow their files. Thread-safe.
class TlsContext {
 public:
  static absl::StatusOr<std::shared_ptr<TlsContext>> Follow(TlsFiles& files);

  std::shared_ptr<ssl_ctx_st> current() const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<ssl_ctx_st> current_;
};

// An accepted socket. Every wait has a deadline, and ends with CANCELLED once the descriptor that
// it is given for that becomes readable. Only one thread may use it.
class Connection {
 public:
  struct Wait {
    Clock::time_point deadline;
    int cancelled_by;
  };

  // The handshake is part of the first read. `tls` may be null.
  Connection(Descriptor socket, const TlsContext* tls);
  ~Connection();

  // Returns how many bytes it has read, at least 1. The peer's closing is CANCELLED.
  absl::StatusOr<size_t> Read(std::span<char> buffer, Wait wait);
  // Likewise. With `more`, the bytes may wait for those of the next call.
  absl::StatusOr<size_t> Write(std::string_view bytes, bool more, Wait wait);

  // Closing a socket that has unread bytes would destroy the answer on its way. So this ends the
  // writing, and drops what the peer still sends.
  void Linger(Wait wait);

  bool HasPeerLeft() const;
  std::vector<std::string> CertificateSubjects() const;
  int descriptor() const { return socket_.get(); }

 private:
  // Waits for what the last call, which returned `result`, needs in order to go on.
  absl::Status Await(int result, bool reading, Wait wait) const;

  Descriptor socket_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
};

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_CONNECTION_H_
