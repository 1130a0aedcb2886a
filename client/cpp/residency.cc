#include "client/cpp/residency.h"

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
using Kind = Outcome::Kind;

constexpr auto kErrandTimeout = std::chrono::seconds(5);
constexpr Clock::duration kFailureStands = std::chrono::seconds(5);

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

Outcome Lacking(const Call& call, const absl::Status& status) {
  return absl::IsNotFound(status) ? Outcome{Kind::kTryAnother, status} : Outcome::Of(call, status);
}

int ClaimsOn(const std::map<std::string, int>& claims, const std::string& instance) {
  const auto found = claims.find(instance);
  return found == claims.end() ? 0 : found->second;
}

// What follows the dot is for clients that name no holder.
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

Residency::Residency(std::shared_ptr<Connection> connection)
    : connection_(std::move(connection)), holder_(RandomSecret()) {}

Residency::Exclusive::Exclusive(Residency& owner, std::string reference)
    : owner_(owner), reference_(std::move(reference)) {
  std::unique_lock lock(owner_.mutex_);
  owner_.released_.wait(lock, [&] { return owner_.changing_.insert(reference_).second; });
}

Residency::Exclusive::~Exclusive() {
  const std::scoped_lock lock(owner_.mutex_);
  owner_.changing_.erase(reference_);
  owner_.released_.notify_all();
}

std::string Residency::Listing::HandleOf(const std::string& reference) const {
  const auto found = handles.find(reference);
  return found == handles.end() ? "" : found->second;
}

absl::StatusOr<v1::ModelInfo> Residency::Load(const Router& router, Upload upload,
                                              const LoadOptions& options) {
  upload.set_holder(holder_);
  const auto source = std::make_shared<Source>();
  source->name = options.name;
  source->timeout = router.timeout();
  const bool named = !options.name.empty();
  std::optional<Exclusive> exclusive;
  if (named) {
    exclusive.emplace(*this, options.name);
    ABSL_RETURN_IF_ERROR(router.FindHealthy().status());
    if (const std::shared_ptr<Source> earlier = Find(options.name)) {
      source->replaced = earlier->replaced;
      source->replaced.insert(earlier->handle);
    }
    if (connection_->replicas.several()) {
      for (const Listing& listing : Survey())
        source->replaced.insert(listing.HandleOf(options.name));
    }
  }
  v1::ModelInfo info;
  Replicas::List reached;
  const auto attempt = [&](Call& call) {
    const absl::StatusOr<v1::ModelInfo> loaded =
        SendLoad(call, upload, options.name, options.progress);
    if (loaded.ok()) {
      info = *loaded;
      ++source->claims[ProcessOf(call)];
      source->placed.insert(call.replica()->id);
      reached.push_back(call.replica());
    }
    return Outcome::Of(call, loaded.status());
  };
  absl::Status status = router.OnEach(attempt, /*repeatable=*/false);
  // A name cannot be given back, so it is kept on the replicas that took it.
  if (!status.ok() && (!named || reached.empty())) {
    for (const auto& replica : reached)
      SendUnload(Errands().To(replica), info.handle(), holder_).IgnoreError();
    return status;
  }
  source->handle = info.handle();
  if (options.reload) source->upload = std::move(upload);
  if (!named) {
    exclusive.emplace(*this, info.handle());
    if (const std::shared_ptr<Source> earlier = Find(info.handle())) {
      source->loads += earlier->loads;
      for (const auto& [instance, count] : earlier->claims) source->claims[instance] += count;
      if (!source->upload) source->upload = earlier->upload;
    }
  }
  const std::scoped_lock lock(mutex_);
  sources_[source->reference()] = source;
  ABSL_RETURN_IF_ERROR(status);
  return info;
}

absl::Status Residency::Unload(const Router& router, const std::string& reference) {
  const Exclusive exclusive(*this, reference);
  const std::shared_ptr<Source> source = Find(reference);
  const auto release = [&](const Call& call) -> absl::Status {
    if (source == nullptr) return SendUnload(call, reference, "");
    ABSL_ASSIGN_OR_RETURN(const Listing listing, List(call));
    // On a server that has restarted, a load without a name is another client's.
    const bool ours = ClaimsOn(source->claims, listing.instance) >= source->loads;
    if (!ours && !listing.handles.contains(source->name)) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(SendUnload(call, reference, HolderOf(reference)));
    if (ours) --source->claims[listing.instance];
    return absl::OkStatus();
  };
  absl::Status status =
      router.OnEach([&](Call& call) { return Lacking(call, release(call)); }, /*repeatable=*/false);
  if (absl::IsNotFound(status) || (status.ok() && source && --source->loads == 0))
    Forget(reference);
  return status;
}

std::string Residency::HolderOf(const std::string& model) {
  const std::shared_ptr<Source> source = Find(model);
  return source != nullptr && source->name.empty() ? holder_ : "";
}

absl::Status Residency::OnAny(const Router& router, const std::string& model, Send send) {
  const Clock::time_point began = Clock::now();
  return router.OnAny([&](Call& call) { return Attempt(model, send, began, call); });
}

absl::Status Residency::OnEach(const Router& router, const std::string& model, Send send) {
  const auto attempt = [&](Call& call) -> Outcome {
    const Clock::time_point began = Clock::now();
    do {
      Outcome outcome = Attempt(model, send, began, call);
      if (IsOutage(outcome.status)) return {Kind::kTryAnother, outcome.status};
      if (outcome.kind != Kind::kLoading) return outcome;
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    } while (Clock::now() < call.deadline());
    return {Kind::kFinal, absl::DeadlineExceededError("the model is still being loaded again")};
  };
  return router.OnEach(attempt, /*repeatable=*/true);
}

Outcome Residency::Attempt(const std::string& model, Send send, Clock::time_point began,
                           Call& call) {
  const auto outcome_of = [](const Repair& repair) {
    return Outcome{repair.status.ok() ? Kind::kLoading : Kind::kTryAnother, repair.status};
  };
  std::unique_lock lock(mutex_);
  auto found = sources_.find(model);
  // A replica that missed the load may have an older model under the name.
  if (found != sources_.end() && !found->second->name.empty() &&
      !found->second->placed.contains(call.replica()->id)) {
    return outcome_of(EnsureRepair(found->second, call.replica(), began));
  }
  lock.unlock();
  const Clock::time_point sent = Clock::now();
  const absl::Status status = send(call);
  if (!absl::IsNotFound(status) || call.has_delivered()) return Outcome::Of(call, status);
  lock.lock();
  found = sources_.find(model);
  if (found == sources_.end()) {
    found =
        std::ranges::find_if(sources_, [&](const auto& x) { return x.second->handle == model; });
  }
  if (found == sources_.end()) return {Kind::kTryAnother, status};
  const Repair repair = EnsureRepair(found->second, call.replica(), began);
  if (repair.status.ok() && repair.ended < sent) return {Kind::kTryAnother, status};
  return outcome_of(repair);
}

Residency::Repair Residency::EnsureRepair(const std::shared_ptr<Source>& source,
                                          const std::shared_ptr<Replica>& replica,
                                          Clock::time_point call_began) {
  if (const auto found = source->repairs.find(replica->id); found != source->repairs.end()) {
    const Repair& last = found->second;
    const Clock::duration stands = IsOutage(last.status) ? kRestTime : kFailureStands;
    if (last.ended >= (last.status.ok() ? call_began : Clock::now() - stands)) return last;
  }
  std::erase_if(repairs_, [](const std::future<void>& repair) {
    return repair.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  repairs_.push_back(
      std::async(std::launch::async, [this, source = source, replica = replica]() mutable {
        absl::Status status = Restore(*source, replica);
        if (!status.ok()) {
          status = {IsOutage(status) ? status.code() : absl::StatusCode::kNotFound,
                    absl::StrCat("cannot load model '", source->reference(), "' again on ",
                                 replica->address, ": ", status.message())};
        }
        {
          const std::scoped_lock lock(mutex_);
          source->repairs[replica->id] = {Clock::now(), status};
        }
        // The future would keep the weights and the channel.
        source.reset();
        replica.reset();
      }));
  return source->repairs[replica->id] = {};
}

absl::Status Residency::Restore(Source& source, const std::shared_ptr<Replica>& replica) {
  const Exclusive exclusive(*this, source.reference());
  if (stop_.stop_requested() || Find(source.reference()).get() != &source) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Listing here,
                        List(Errands().To(replica), source.name.empty() ? source.handle : ""));
  // Nobody has overruled a load that has expired.
  if (here.expired) source.claims.erase(here.instance);
  std::vector<Listing> listings = source.name.empty() ? std::vector<Listing>() : Survey();
  listings.push_back(here);
  if (WasOverruled(source, listings)) {
    source.upload.reset();
    if (!source.name.empty()) Forget(source.name);
    return absl::OkStatus();
  }
  const std::string held = here.HandleOf(source.name);
  if (ClaimsOn(source.claims, here.instance) > 0 || held == source.handle) {
    source.claims[here.instance] = std::max(1, source.claims[here.instance]);
  } else if (!held.empty() && !source.replaced.contains(held)) {
    return absl::NotFoundError("another model has the name there");
  } else {
    ABSL_RETURN_IF_ERROR(UploadAgain(source, replica));
  }
  const std::scoped_lock lock(mutex_);
  source.placed.insert(replica->id);
  return absl::OkStatus();
}

absl::Status Residency::UploadAgain(Source& source, const std::shared_ptr<Replica>& replica) {
  if (!source.upload) {
    return absl::NotFoundError("it was loaded without `reload`, or another has unloaded it");
  }
  const Upload& upload = *source.upload;
  const Router router(*connection_, source.timeout);
  // Without the name at first, which must not go to weights that have changed since.
  Call trial = router.To(replica);
  ABSL_ASSIGN_OR_RETURN(const v1::ModelInfo info,
                        SendLoad(trial, upload, "", nullptr, stop_.get_token()));
  if (info.handle() == source.handle && source.name.empty()) {
    ++source.claims[ProcessOf(trial)];
    return absl::OkStatus();
  }
  const absl::Cleanup undo = [&] {
    SendUnload(Errands().To(replica), info.handle(), holder_).IgnoreError();
  };
  if (info.handle() != source.handle) {
    return absl::NotFoundError("its files have changed since it was loaded");
  }
  Call naming = router.To(replica);
  ABSL_RETURN_IF_ERROR(SendLoad(naming, upload, source.name, nullptr, stop_.get_token()).status());
  ++source.claims[ProcessOf(naming)];
  return absl::OkStatus();
}

// Whether somebody has unloaded the model, or given its name to a newer one.
bool Residency::WasOverruled(const Source& source, const std::vector<Listing>& listings) {
  bool witnessed = false;
  bool has_rival = false;
  for (const Listing& listing : listings) {
    const std::string held = listing.HandleOf(source.reference());
    if (ClaimsOn(source.claims, listing.instance) > 0) {
      if (held != source.handle) return true;
      witnessed = true;
    }
    has_rival |= !held.empty() && held != source.handle && !source.replaced.contains(held);
  }
  return has_rival && !witnessed;
}

std::shared_ptr<Residency::Source> Residency::Find(const std::string& reference) {
  const std::scoped_lock lock(mutex_);
  const auto found = sources_.find(reference);
  return found == sources_.end() ? nullptr : found->second;
}

void Residency::Forget(const std::string& reference) {
  const std::scoped_lock lock(mutex_);
  sources_.erase(reference);
}

Router Residency::Errands() const { return {*connection_, kErrandTimeout}; }

std::vector<Residency::Listing> Residency::Survey() const {
  std::vector<Listing> listings;
  for (const std::shared_ptr<Replica>& replica : connection_->replicas.All()) {
    if (auto listing = List(Errands().To(replica)); listing.ok())
      listings.push_back(*std::move(listing));
  }
  return listings;
}

absl::StatusOr<Residency::Listing> Residency::List(Call call, const std::string& handle) const {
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
