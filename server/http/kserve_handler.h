#ifndef OPSERVE_SERVER_HTTP_KSERVE_HANDLER_H_
#define OPSERVE_SERVER_HTTP_KSERVE_HANDLER_H_

#include <span>

#include "server/api/server_parts.h"
#include "server/api/service.h"
#include "server/http/http_server.h"

namespace opserve::http {

struct KServeOptions {
  uint64_t max_message_bytes;
  bool on_loopback;
};

// Serves KServe's REST calls with the methods of `services`, which must outlive the handler.
Server::Handler MakeKServeHandler(std::span<const Service> services, const ServerParts& parts,
                                  KServeOptions options);

}  // namespace opserve::http

#endif  // OPSERVE_SERVER_HTTP_KSERVE_HANDLER_H_
