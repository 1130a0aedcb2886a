#include "server/triton_flags.h"

#include <algorithm>

#include "absl/strings/match.h"

namespace opserve {
namespace {

// A port alone keeps the host that the listener would have had, and so opens no further interface.
std::string Combined(const TritonFlags::Endpoint& given, const std::string& own,
                     const std::string& fallback) {
  if (given.allowed == false) return "off";
  if (!given.address && !given.port && !given.allowed) return own;
  const std::string& base = own == "off" || own.starts_with("unix") ? fallback : own;
  const size_t colon = base.rfind(':');
  std::string host = given.address.value_or(colon == base.npos ? "0.0.0.0" : base.substr(0, colon));
  if (absl::StrContains(host, ':') && !host.starts_with('[')) host = absl::StrCat("[", host, "]");
  return absl::StrCat(host, ":", given.port ? absl::StrCat(*given.port) : base.substr(colon + 1));
}

}  // namespace

absl::Status TritonFlags::ApplyTo(ServerConfig& config) const {
  constexpr double kDefaultPollSeconds = 15;
  if (grpc.allowed == false)
    return InvalidArgument("--allow-grpc is false, but gRPC cannot be turned off");
  config.grpc.listen = Combined({grpc.address, grpc.port}, config.grpc.listen, "127.0.0.1:8001");
  const std::string& listen = config.grpc.listen;
  const std::string host =
      listen.starts_with("unix") ? "127.0.0.1" : listen.substr(0, listen.rfind(':'));
  config.http_listen = Combined(http, config.http_listen, host + ":8000");
  config.metrics_listen = Combined(metrics, config.metrics_listen, "127.0.0.1:8002");

  const std::string& mode = config.model_control_mode;
  if (!load_models.empty() && mode != "explicit")
    return InvalidArgument("--load-model needs --model-control-mode explicit");
  if (mode == "explicit" && std::ranges::count(load_models, "*") == 0)
    config.first_models = load_models;
  if (mode == "poll" && config.repository_poll_seconds == 0)
    config.repository_poll_seconds = kDefaultPollSeconds;
  if (mode == "none" || mode == "explicit") config.repository_poll_seconds = 0;
  return absl::OkStatus();
}

}  // namespace opserve
