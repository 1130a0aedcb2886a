#include "client/cpp/client.h"

#include <set>
#include <tuple>
#include <utility>

#include "absl/status/status_macros.h"
#include "client/cpp/model_reloader.h"
#include "client/cpp/router.h"
#include "client/cpp/upload.h"
#include "opserve/v1/opserve.grpc.pb.h"

namespace opserve::client {
namespace {

using Stub = v1::OpserveService::Stub;

template <typename Request>
Request RequestWith(const std::vector<v1::Tensor>& feeds, const v1::RunOptions& options) {
  Request request;
  request.mutable_feeds()->Add(feeds.begin(), feeds.end());
  *request.mutable_options() = options;
  return request;
}

}  // namespace

Client::Client(std::string address, const ClientOptions& options) {
  if (address.empty()) address = GetEnv("OPSERVE_SERVER");
  if (address.empty()) address = "127.0.0.1:8001";
  connection_ = std::make_shared<Connection>(address, options);
  reloader_ = std::make_shared<ModelReloader>(connection_);
}

Client Client::WithTimeout(std::chrono::duration<double> timeout) const {
  Client client = *this;
  client.timeout_ = timeout;
  return client;
}

Client Client::WithTrace(Trace trace) const {
  Client client = *this;
  client.trace_ = std::move(trace);
  return client;
}

absl::StatusOr<v1::RunResponse> Client::Run(const v1::Graph& graph,
                                            const std::vector<v1::Tensor>& feeds,
                                            const v1::RunOptions& options) const {
  auto request = RequestWith<v1::RunRequest>(feeds, options);
  *request.mutable_graph() = graph;
  return Router(*this).Query(&Stub::Run, request);
}

absl::StatusOr<v1::RunResponse> Client::Run(const std::string& model,
                                            const std::vector<v1::Tensor>& feeds,
                                            const v1::RunOptions& options,
                                            const std::vector<std::string>& fetch) const {
  auto request = RequestWith<v1::RunRequest>(feeds, options);
  request.mutable_fetch()->Add(fetch.begin(), fetch.end());
  request.set_model(model);
  request.set_holder(reloader_->HolderOf(model));
  v1::RunResponse response;
  ABSL_RETURN_IF_ERROR(reloader_->OnAny(
      Router(*this), model, [&](Call& call) { return call.Unary(&Stub::Run, request, response); }));
  return response;
}

absl::StatusOr<v1::ModelInfo> Client::Load(v1::Graph graph, const LoadOptions& options) const {
  return reloader_->Load(Router(*this), Upload::OfGraph(std::move(graph), options), options);
}

absl::StatusOr<v1::ModelInfo> Client::LoadFiles(const std::filesystem::path& path,
                                                const std::vector<std::string>& fetch,
                                                const LoadOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(Upload upload, Upload::OfFiles(path, fetch, options));
  return reloader_->Load(Router(*this), std::move(upload), options);
}

absl::StatusOr<v1::InspectResponse> Client::Inspect(const std::filesystem::path& path,
                                                    const ProgressCallback& progress) const {
  ABSL_ASSIGN_OR_RETURN(const Upload upload, Upload::OfFiles(path, {}, {}));
  v1::InspectResponse response;
  const auto write = [&](auto& writer) { return upload.WriteTo(writer, "", progress); };
  ABSL_RETURN_IF_ERROR(
      Router(*this).Retry([&](Call& call) { return call.Write(&Stub::Inspect, write, response); }));
  return response;
}

absl::StatusOr<v1::TuneResponse> Client::Tune(const std::string& model,
                                              const std::vector<v1::Tensor>& feeds,
                                              const v1::RunOptions& options,
                                              const ProgressCallback& progress) const {
  return TuneOnSamples(model, {feeds}, options, progress);
}

absl::StatusOr<v1::TuneResponse> Client::TuneOnSamples(
    const std::string& model, const std::vector<std::vector<v1::Tensor>>& samples,
    const v1::RunOptions& options, const ProgressCallback& progress) const {
  if (samples.empty()) return absl::InvalidArgumentError("tuning needs at least one sample");
  auto request = RequestWith<v1::TuneRequest>(samples.front(), options);
  for (size_t i = 1; i < samples.size(); ++i) {
    request.add_more_samples()->mutable_feeds()->Add(samples[i].begin(), samples[i].end());
  }
  request.set_model(model);
  request.set_holder(reloader_->HolderOf(model));
  v1::TuneResponse worst;
  const auto receive = [&](const v1::TuneResponse& response) {
    if (progress) progress(response.ops_done(), response.ops_total());
    if (response.done() && (!worst.done() || !response.tuned())) worst = response;
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(reloader_->OnEach(
      Router(*this), model, [&](Call& call) { return call.Read(&Stub::Tune, request, receive); }));
  return worst;
}

absl::Status Client::Unload(const std::string& model) const {
  return reloader_->Unload(Router(*this), model);
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels(const std::string& handle) const {
  v1::ListModelsRequest request;
  request.set_handle(handle);
  request.set_holder(reloader_->HolderOf(handle));
  v1::ListModelsResponse all;
  std::set<std::tuple<std::string, int64_t, std::string>> seen;
  std::set<std::string> seen_failures;
  const auto attempt = [&](Call& call) {
    v1::ListModelsResponse some;
    const absl::Status status = call.Unary(&Stub::ListModels, request, some);
    for (const v1::ModelInfo& model : some.models()) {
      if (seen.emplace(model.name(), model.version(), model.handle()).second)
        *all.add_models() = model;
    }
    for (const v1::ModelFailure& failure : some.failures()) {
      if (seen_failures.insert(failure.SerializeAsString()).second) *all.add_failures() = failure;
    }
    all.set_handle_expired(all.handle_expired() || some.handle_expired());
    return AttemptResult::Of(call, status);
  };
  ABSL_RETURN_IF_ERROR(Router(*this).OnEach(attempt, /*repeatable=*/true));
  return all;
}

absl::StatusOr<v1::ListOpsResponse> Client::ListOps(const std::string& only) const {
  v1::ListOpsRequest request;
  request.set_name(only);
  return Router(*this).Query(&Stub::ListOps, request);
}

absl::StatusOr<v1::ListDevicesResponse> Client::ListDevices() const {
  return Router(*this).Query(&Stub::ListDevices, v1::ListDevicesRequest());
}

absl::StatusOr<v1::GetCacheStatsResponse> Client::GetCacheStats() const {
  return Router(*this).Query(&Stub::GetCacheStats, v1::GetCacheStatsRequest());
}

std::vector<ReplicaHealth> Client::Health() const { return Router(*this).Health(); }

}  // namespace opserve::client
