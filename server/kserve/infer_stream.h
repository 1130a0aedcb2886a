#ifndef OPSERVE_SERVER_KSERVE_INFER_STREAM_H_
#define OPSERVE_SERVER_KSERVE_INFER_STREAM_H_

#include <semaphore>

#include "server/call.h"
#include "server/kserve/shared_memory.h"
#include "server/rpc.h"
#include "server/server_parts.h"

namespace opserve::kserve {

// Serves streams. The requests of one run at the same time, so that they can share a batch, and are
// answered in their order. Thread-safe.
class StreamServer {
 public:
  StreamServer(const ServerParts& parts, const SharedMemory& memory, const Rpc& rpc)
      : parts_(parts), memory_(memory), rpc_(rpc) {}

  // Returns when the client has sent all and is answered, or has gone.
  absl::Status Serve(Call& call);

 private:
  class Session;

  const ServerParts& parts_;
  const SharedMemory& memory_;
  const Rpc& rpc_;
  // Each stream has one thread for its requests, and takes further ones from these.
  std::counting_semaphore<> spare_threads_{256};
};

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_KSERVE_INFER_STREAM_H_
