#include "server/grpc/health.h"

#include <algorithm>

#include "grpc/health/v1/health.pb.h"
#include "server/grpc/public_call.h"

namespace opserve {
namespace {

using Response = grpc::health::v1::HealthCheckResponse;

void Send(bool known, bool serving, PublicCall& call) {
  Response response;
  response.set_status(serving ? Response::SERVING : Response::NOT_SERVING);
  if (!known) response.set_status(Response::SERVICE_UNKNOWN);
  call.Send(response);
}

}  // namespace

absl::Status Health::Answer(const std::string& request, bool watch, PublicCall& call) {
  grpc::health::v1::HealthCheckRequest parsed;
  if (!parsed.ParseFromString(request)) {
    return InvalidArgument("the message is not a valid ", parsed.GetTypeName());
  }
  const std::string& service = parsed.service();
  const bool known = service.empty() || std::ranges::count(services_, service) > 0;
  if (!known && !watch) return absl::NotFoundError("unknown service " + Quote(service));
  const std::scoped_lock lock(mutex_);
  Send(known, serving_, call);
  if (watch && known) {
    std::erase_if(watchers_, [](const auto& watcher) { return watcher.expired(); });
    watchers_.push_back(call.weak_from_this());
  }
  return absl::OkStatus();
}

void Health::Report(bool serving) {
  const std::scoped_lock lock(mutex_);
  serving = serving && !stopped_;
  if (std::exchange(serving_, serving) == serving) return;
  for (const auto& watcher : watchers_) {
    if (const auto call = watcher.lock()) Send(/*known=*/true, serving, *call);
  }
}

void Health::Stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopped_ = true;
  }
  Report(false);
}

}  // namespace opserve
