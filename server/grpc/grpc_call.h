#ifndef OPSERVE_SERVER_GRPC_GRPC_CALL_H_
#define OPSERVE_SERVER_GRPC_GRPC_CALL_H_

#include <grpcpp/generic/callback_generic_service.h>

#include <cstdint>

#include "server/api/server_parts.h"
#include "server/api/service.h"

namespace opserve {

using RawReactor = grpc::ServerGenericBidiReactor;

// Serves a call whose headers have arrived. Authentication, the wait in the read queue and the
// first read need no thread, so `handle` gets one only after them. The reactor deletes itself at
// the end.
RawReactor* StartCall(const Method& method, const Service::Handler& handle,
                      const ServerParts& parts, uint64_t max_message_bytes,
                      grpc::CallbackServerContext& context);

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_GRPC_CALL_H_
