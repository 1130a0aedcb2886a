#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_TLS_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_TLS_H_

#include <memory>
#include <string>

#include "core/autotune/sharing/sharing_options.h"
#include "core/base/status.h"

struct redisContext;  // NOLINT(readability-identifier-naming)
struct ssl_ctx_st;

namespace opserve {

// Adds TLS to a hiredis connection. hiredis's own TLS library is often not packaged, and does not
// check the host's name. Use it from one thread.
class Tls {
 public:
  // Reads the options' certificates and key.
  static absl::StatusOr<Tls> Load(const SharingOptions& options);

  // Performs the handshake on a connected, blocking context, which from then on reads and writes
  // through TLS. The server's certificate must have a trusted chain, and must name `host`.
  absl::Status Secure(redisContext& connection, const std::string& host) const;

 private:
  Tls();

  std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_TLS_H_
