#include "client/cpp/model_reloader.h"

#include <algorithm>
#include <random>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "opserve/v1/opserve.grpc.pb.h"

namespace opserve::client {
namespace {

using Stub = v1::OpserveService::Stub;
using Kind = AttemptResult::Kind;

constexpr auto kShortCallTimeout = std::chrono::seconds(5);
constexpr Clock::duration kReloadRetryDelay = std::chrono::seconds(5);

absl::StatusOr<v1::ModelInfo> SendLoad(Call& call, const Upload& upload, const std::string& name,
                                       const ProgressCallback& progress,
                                       const std::stop_token& stop = {}) {
  v1::LoadResponse response;
  const auto write = [&](auto& writer) { return upload.WriteTo(writer, name, progress, stop); };
  ABSL_RETURN_IF_ERROR(call.Write(&Stub::Load, write, response));
  return response.model();
}

absl::Status SendUnload(Call call, const std::string& model, const std::string& holder) {
  v1::UnloadRequest request;
  request.set_model(model);
  request.set_holder(holder);
  v1::UnloadResponse response;
  return call.Unary(&Stub::Unload, request, response);
}

AttemptResult SkipIfNotFound(const Call& call, const absl::Status& status) {
  return absl::IsNotFound(status) ? AttemptResult{Kind::kTryAnother, status}
                                  : AttemptResult::Of(call, status);
}

int LoadsOn(const std::map<std::string, int>& load_counts, const std::string& instance) {
  const auto found = load_counts.find(instance);
  return found == load_counts.end() ? 0 : found->second;
}

// Identifies the server's process. The part of the instance id after the dot matters only to
// clients that send no holder.
std::string ProcessOf(const Call& call) {
  const std::string& instance = call.instance();
  return instance == call.replica()->address ? instance : instance.substr(0, instance.find('.'));
}

std::string RandomSecret() {
  constexpr int kWords = 4;
  std::random_device entropy;
  std::string secret;
  for (int i = 0; i < kWords; ++i) absl::StrAppend(&secret, absl::Hex(entropy(), absl::kZeroPad8));
  return secret;
}

}  // namespace

ModelReloader::ModelReloader(std::shared_ptr<Connection> connection)
    : connection_(std::move(connection)), holder_(RandomSecret()) {}

ModelReloader::ModelLock::ModelLock(ModelReloader& owner, std::string reference)
    : owner_(owner), reference_(std::move(reference)) {
  std::unique_lock lock(owner_.mutex_);
  owner_.released_.wait(lock, [&] { return owner_.locked_.insert(reference_).second; });
}

ModelReloader::ModelLock::~ModelLock() {
  const std::scoped_lock lock(owner_.mutex_);
  owner_.locked_.erase(reference_);
  owner_.released_.notify_all();
}

std::string ModelReloader::Listing::HandleOf(const std::string& reference) const {
  const auto found = handles.find(reference);
  return found == handles.end() ? "" : found->second;
}

absl::StatusOr<v1::ModelInfo> ModelReloader::Load(const Router& router, Upload upload,
                                                  const LoadOptions& options) {
  upload.set_holder(holder_);
  const auto loaded = std::make_shared<LoadedModel>();
  loaded->name = options.name;
  loaded->timeout = router.timeout();
  const bool named = !options.name.empty();
  std::optional<ModelLock> model_lock;
  if (named) {
    model_lock.emplace(*this, options.name);
    ABSL_RETURN_IF_ERROR(router.FindHealthy().status());
    if (const std::shared_ptr<LoadedModel> earlier = Find(options.name)) {
      loaded->replaced = earlier->replaced;
      loaded->replaced.insert(earlier->handle);
    }
    if (connection_->replicas.several()) {
      for (const Listing& listing : ListAll())
        loaded->replaced.insert(listing.HandleOf(options.name));
    }
  }
  v1::ModelInfo info;
  Replicas::List reached;
  const auto attempt = [&](Call& call) {
    const absl::StatusOr<v1::ModelInfo> response =
        SendLoad(call, upload, options.name, options.progress);
    if (response.ok()) {
      info = *response;
      ++loaded->load_counts[ProcessOf(call)];
      loaded->named_on.insert(call.replica()->id);
      reached.push_back(call.replica());
    }
    return AttemptResult::Of(call, response.status());
  };
  absl::Status status = router.OnEach(attempt, /*repeatable=*/false);
  // A failed load is rolled back, unless it has a name. That may have replaced another model, which
  // cannot be restored, so it stays on the replicas that accepted it.
  if (!status.ok() && (!named || reached.empty())) {
    for (const auto& replica : reached)
      SendUnload(ShortCalls().To(replica), info.handle(), holder_).IgnoreError();
    return status;
  }
  loaded->handle = info.handle();
  if (options.reload) loaded->upload = std::move(upload);
  if (!named) {
    model_lock.emplace(*this, info.handle());
    if (const std::shared_ptr<LoadedModel> earlier = Find(info.handle())) {
      loaded->loads += earlier->loads;
      for (const auto& [instance, count] : earlier->load_counts)
        loaded->load_counts[instance] += count;
      if (!loaded->upload) loaded->upload = earlier->upload;
    }
  }
  const std::scoped_lock lock(mutex_);
  models_[loaded->reference()] = loaded;
  ABSL_RETURN_IF_ERROR(status);
  return info;
}

absl::Status ModelReloader::Unload(const Router& router, const std::string& reference) {
  const ModelLock model_lock(*this, reference);
  const std::shared_ptr<LoadedModel> loaded = Find(reference);
  const auto release = [&](const Call& call) -> absl::Status {
    if (loaded == nullptr) return SendUnload(call, reference, "");
    ABSL_ASSIGN_OR_RETURN(const Listing listing, List(call));
    // On a server that has restarted, a load without a name is another client's.
    const bool ours = LoadsOn(loaded->load_counts, listing.instance) >= loaded->loads;
    if (!ours && !listing.handles.contains(loaded->name)) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(SendUnload(call, reference, HolderOf(reference)));
    if (ours) --loaded->load_counts[listing.instance];
    return absl::OkStatus();
  };
  absl::Status status = router.OnEach(
      [&](Call& call) { return SkipIfNotFound(call, release(call)); }, /*repeatable=*/false);
  if (absl::IsNotFound(status) || (status.ok() && loaded && --loaded->loads == 0))
    Forget(reference);
  return status;
}

std::string ModelReloader::HolderOf(const std::string& model) {
  const std::shared_ptr<LoadedModel> loaded = Find(model);
  return loaded != nullptr && loaded->name.empty() ? holder_ : "";
}

absl::Status ModelReloader::OnAny(const Router& router, const std::string& model, Send send) {
  const Clock::time_point began = Clock::now();
  return router.OnAny([&](Call& call) { return Attempt(model, send, began, call); });
}

absl::Status ModelReloader::OnEach(const Router& router, const std::string& model, Send send) {
  const auto attempt = [&](Call& call) -> AttemptResult {
    const Clock::time_point began = Clock::now();
    do {
      AttemptResult result = Attempt(model, send, began, call);
      if (IsOutage(result.status)) return {Kind::kTryAnother, result.status};
      if (result.kind != Kind::kLoading) return result;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    } while (Clock::now() < call.deadline());
    return {Kind::kFinal, absl::DeadlineExceededError("the model is still being loaded again")};
  };
  return router.OnEach(attempt, /*repeatable=*/true);
}

AttemptResult ModelReloader::Attempt(const std::string& model, Send send, Clock::time_point began,
                                     Call& call) {
  const auto result_of = [](const Reload& reload) {
    return AttemptResult{reload.status.ok() ? Kind::kLoading : Kind::kTryAnother, reload.status};
  };
  std::unique_lock lock(mutex_);
  auto found = models_.find(model);
  // A replica that missed the load may have an older model under the name.
  if (found != models_.end() && !found->second->name.empty() &&
      !found->second->named_on.contains(call.replica()->id)) {
    return result_of(EnsureReload(found->second, call.replica(), began));
  }
  lock.unlock();
  const Clock::time_point sent = Clock::now();
  const absl::Status status = send(call);
  if (!absl::IsNotFound(status) || call.has_delivered()) return AttemptResult::Of(call, status);
  lock.lock();
  found = models_.find(model);
  if (found == models_.end()) {
    found = std::ranges::find_if(models_, [&](const auto& x) { return x.second->handle == model; });
  }
  if (found == models_.end()) return {Kind::kTryAnother, status};
  const Reload reload = EnsureReload(found->second, call.replica(), began);
  if (reload.status.ok() && reload.ended < sent) return {Kind::kTryAnother, status};
  return result_of(reload);
}

ModelReloader::Reload ModelReloader::EnsureReload(const std::shared_ptr<LoadedModel>& loaded,
                                                  const std::shared_ptr<Replica>& replica,
                                                  Clock::time_point call_began) {
  if (const auto found = loaded->reloads.find(replica->id); found != loaded->reloads.end()) {
    const Reload& last = found->second;
    const Clock::duration delay = IsOutage(last.status) ? kBackoffTime : kReloadRetryDelay;
    if (last.ended >= (last.status.ok() ? call_began : Clock::now() - delay)) return last;
  }
  std::erase_if(reloads_, [](const std::future<void>& reload) {
    return reload.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  reloads_.push_back(
      std::async(std::launch::async, [this, loaded = loaded, replica = replica]() mutable {
        absl::Status status = Restore(*loaded, replica);
        if (!status.ok()) {
          status = {IsOutage(status) ? status.code() : absl::StatusCode::kNotFound,
                    absl::StrCat("cannot load model '", loaded->reference(), "' again on ",
                                 replica->address, ": ", status.message())};
        }
        {
          const std::scoped_lock lock(mutex_);
          loaded->reloads[replica->id] = {Clock::now(), status};
        }
        // Otherwise the future would keep the weights and the channel alive.
        loaded.reset();
        replica.reset();
      }));
  return loaded->reloads[replica->id] = {};
}

absl::Status ModelReloader::Restore(LoadedModel& loaded, const std::shared_ptr<Replica>& replica) {
  const ModelLock model_lock(*this, loaded.reference());
  if (stop_.stop_requested() || Find(loaded.reference()).get() != &loaded) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Listing here,
                        List(ShortCalls().To(replica), loaded.name.empty() ? loaded.handle : ""));
  // A load that expired was not unloaded on purpose, so it must not count as superseded.
  if (here.expired) loaded.load_counts.erase(here.instance);
  std::vector<Listing> listings = loaded.name.empty() ? std::vector<Listing>() : ListAll();
  listings.push_back(here);
  if (WasSuperseded(loaded, listings)) {
    loaded.upload.reset();
    if (!loaded.name.empty()) Forget(loaded.name);
    return absl::OkStatus();
  }
  const std::string held = here.HandleOf(loaded.name);
  if (LoadsOn(loaded.load_counts, here.instance) > 0 || held == loaded.handle) {
    loaded.load_counts[here.instance] = std::max(1, loaded.load_counts[here.instance]);
  } else if (!held.empty() && !loaded.replaced.contains(held)) {
    return absl::NotFoundError("another model has the name there");
  } else {
    ABSL_RETURN_IF_ERROR(UploadAgain(loaded, replica));
  }
  const std::scoped_lock lock(mutex_);
  loaded.named_on.insert(replica->id);
  return absl::OkStatus();
}

absl::Status ModelReloader::UploadAgain(LoadedModel& loaded,
                                        const std::shared_ptr<Replica>& replica) {
  if (!loaded.upload) {
    return absl::NotFoundError("it was loaded without `reload`, or another has unloaded it");
  }
  const Upload& upload = *loaded.upload;
  const Router router(*connection_, loaded.timeout);
  // Load without the name first: if the files have changed, the name must not move to them.
  Call unnamed_load = router.To(replica);
  ABSL_ASSIGN_OR_RETURN(const v1::ModelInfo info,
                        SendLoad(unnamed_load, upload, "", nullptr, stop_.get_token()));
  if (info.handle() == loaded.handle && loaded.name.empty()) {
    ++loaded.load_counts[ProcessOf(unnamed_load)];
    return absl::OkStatus();
  }
  const absl::Cleanup undo = [&] {
    SendUnload(ShortCalls().To(replica), info.handle(), holder_).IgnoreError();
  };
  if (info.handle() != loaded.handle) {
    return absl::NotFoundError("its files have changed since it was loaded");
  }
  Call named_load = router.To(replica);
  ABSL_RETURN_IF_ERROR(
      SendLoad(named_load, upload, loaded.name, nullptr, stop_.get_token()).status());
  ++loaded.load_counts[ProcessOf(named_load)];
  return absl::OkStatus();
}

// Whether somebody has unloaded the model, or given its name to a newer one.
bool ModelReloader::WasSuperseded(const LoadedModel& loaded, const std::vector<Listing>& listings) {
  bool still_loaded = false;
  bool has_newer = false;
  for (const Listing& listing : listings) {
    const std::string held = listing.HandleOf(loaded.reference());
    if (LoadsOn(loaded.load_counts, listing.instance) > 0) {
      if (held != loaded.handle) return true;
      still_loaded = true;
    }
    has_newer |= !held.empty() && held != loaded.handle && !loaded.replaced.contains(held);
  }
  return has_newer && !still_loaded;
}

std::shared_ptr<ModelReloader::LoadedModel> ModelReloader::Find(const std::string& reference) {
  const std::scoped_lock lock(mutex_);
  const auto found = models_.find(reference);
  return found == models_.end() ? nullptr : found->second;
}

void ModelReloader::Forget(const std::string& reference) {
  const std::scoped_lock lock(mutex_);
  models_.erase(reference);
}

Router ModelReloader::ShortCalls() const { return {*connection_, kShortCallTimeout}; }

std::vector<ModelReloader::Listing> ModelReloader::ListAll() const {
  std::vector<Listing> listings;
  for (const std::shared_ptr<Replica>& replica : connection_->replicas.All()) {
    if (auto listing = List(ShortCalls().To(replica)); listing.ok())
      listings.push_back(*std::move(listing));
  }
  return listings;
}

absl::StatusOr<ModelReloader::Listing> ModelReloader::List(Call call,
                                                           const std::string& handle) const {
  v1::ListModelsRequest request;
  request.set_handle(handle);
  request.set_holder(holder_);
  v1::ListModelsResponse response;
  ABSL_RETURN_IF_ERROR(call.Unary(&Stub::ListModels, request, response));
  Listing listing{.instance = ProcessOf(call), .expired = response.handle_expired()};
  for (const v1::ModelInfo& model : response.models()) {
    listing.handles[model.name().empty() ? model.handle() : model.name()] = model.handle();
  }
  return listing;
}

}  // namespace opserve::client
