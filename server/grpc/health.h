#ifndef OPSERVE_SERVER_GRPC_HEALTH_H_
#define OPSERVE_SERVER_GRPC_HEALTH_H_

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status.h"

namespace opserve {

class PublicCall;

// The service grpc.health.v1. The server and its services all have one status. Thread-safe.
class Health {
 public:
  explicit Health(std::vector<std::string> services) : services_(std::move(services)) {}

  // With `watch`, the call also gets every later change.
  absl::Status Answer(const std::string& request, bool watch, PublicCall& call);

  // Sets the status and notifies the watchers. It has no effect after Stop.
  void Report(bool serving);
  void Stop();

 private:
  const std::vector<std::string> services_;
  std::mutex mutex_;
  bool serving_ = true;
  bool stopped_ = false;
  std::vector<std::weak_ptr<PublicCall>> watchers_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_GRPC_HEALTH_H_
