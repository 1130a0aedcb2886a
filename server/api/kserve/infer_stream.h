#ifndef OPSERVE_SERVER_API_KSERVE_INFER_STREAM_H_
#define OPSERVE_SERVER_API_KSERVE_INFER_STREAM_H_

#include <semaphore>

#include "server/api/server_parts.h"
#include "server/call/call.h"

namespace opserve::kserve {

// Serves ModelStreamInfer. The requests of one stream run concurrently, so that they can share a
// batch, and are answered in order. Thread-safe.
class InferStreamHandler {
 public:
  explicit InferStreamHandler(const ServerParts& parts) : parts_(parts) {}

  // Returns when the client has closed the stream and has all its answers, or has disconnected.
  absl::Status Serve(Call& call);

 private:
  class Session;

  const ServerParts& parts_;

  // Each stream always gets one thread. This bounds the extra threads of all streams together.
  std::counting_semaphore<> spare_threads_{256};
};

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_INFER_STREAM_H_
