#ifndef OPSERVE_SERVER_API_KSERVE_INFER_STREAM_H_
#define OPSERVE_SERVER_API_KSERVE_INFER_STREAM_H_

#include <semaphore>

#include "server/call/call.h"
#include "server/memory/shared_memory.h"
#include "server/api/call_interceptor.h"
#include "server/api/server_parts.h"

namespace opserve::kserve {

// Serves streams. The requests of one run at the same time, so that they can share a batch, and are
// answered in their order. Thread-safe.
class InferStreamHandler {
 public:
  InferStreamHandler(const ServerParts& parts, const SharedMemory& memory, const CallInterceptor& rpc)
      : parts_(parts), memory_(memory), rpc_(rpc) {}

  // Returns when the client has sent all and is answered, or has gone.
  absl::Status Serve(Call& call);

 private:
  class Session;

  const ServerParts& parts_;
  const SharedMemory& memory_;
  const CallInterceptor& rpc_;
  // Each stream has one thread for its requests, and takes further ones from these.
  std::counting_semaphore<> spare_threads_{256};
};

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_INFER_STREAM_H_
