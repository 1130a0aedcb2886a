#include "server/models/repository/repository_model.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <ranges>

#include "absl/cleanup/cleanup.h"
#include "core/base/exceptions.h"
#include "core/base/fault_points.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"
#include "server/models/model_config.h"
#include "server/models/repository/model_folder.h"
#include "server/models/warm_up.h"

namespace opserve {

using State = ModelRepository::State;

absl::Status RepositoryModel::Load(const std::string& config_json, RunControl& control) {
  if (parts_.models.Reserve(name_)) {
    spdlog::warn(
        "unloaded a client's model {}: the name is now that of a folder of --model-repository",
        Quote(name_));
  }
  const bool was_whole = !missing_ && IsServing();
  absl::Status status = LoadFolder(config_json, control);
  // A cancelled load says nothing about the folder, so it is not recorded as a failure.
  if (!status.ok() && !control.cancellation.Check().ok()) return status;
  missing_ = !status.ok() && !was_whole;
  const std::scoped_lock lock(mutex_);
  failures_.clear();
  for (const auto& [version, state] : states_) failures_.push_back({name_, version, state.reason});
  return status;
}

absl::Status RepositoryModel::LoadFolder(const std::string& config_json, RunControl& control) {
  const uint64_t stamp = StampOf(path_);
  ClearStates();
  const absl::StatusOr<ModelFolder> folder =
      CatchExceptions([&] { return ModelFolder::Open(path_, config_json); });
  if (!folder.ok()) {
    stamp_ = stamp;
    RecordFailure(std::nullopt, folder.status());
    return folder.status();
  }
  absl::Status first_failure;
  bool promoted = false;
  // The highest first, in case memory runs out.
  for (const int64_t version : folder->versions()) {
    const bool highest = version == folder->versions().front();
    control.poll();
    ABSL_RETURN_IF_ERROR(control.cancellation.Check());
    absl::Status status = CatchExceptions([&] { return LoadVersion(*folder, version, control); });
    SetState(version, std::nullopt);
    if (status.ok() && highest) status = Promote(version);
    promoted |= status.ok() && highest;
    if (status.ok()) continue;
    ABSL_RETURN_IF_ERROR(control.cancellation.Check());
    RecordFailure(version, status);
    if (highest) ExplainAbsence(name_, status);
    first_failure.Update(WithContext(status, "model " + Quote(VersionedName(name_, version))));
  }
  if (promoted) Retire(folder->versions());
  stamp_ = stamp;
  return first_failure;
}

void RepositoryModel::Unload() {
  served_handle_.clear();
  parts_.models.Unload(name_).IgnoreError();
  missing_ = false;
  if (loaded_.empty() && failures().empty()) return;
  ClearStates();
  for (const int64_t version : std::views::keys(loaded_)) {
    // The bare name unloads all versions, but it exists only if the highest one has loaded.
    parts_.models.Unload(VersionedName(name_, version)).IgnoreError();
    SetState(version, VersionState{State::kUnavailable, "unloaded"});
  }
  loaded_.clear();
  const std::scoped_lock lock(mutex_);
  failures_.clear();
}

bool RepositoryModel::IsServing() const {
  return std::ranges::any_of(std::views::keys(loaded_), [&](int64_t version) {
    return parts_.models.Find(VersionedName(name_, version)).ok();
  });
}

std::vector<ModelRepository::Failure> RepositoryModel::failures() const {
  const std::scoped_lock lock(mutex_);
  return failures_;
}

RepositoryModel::VersionStates RepositoryModel::states() const {
  const std::scoped_lock lock(mutex_);
  return states_;
}

absl::Status RepositoryModel::LoadVersion(const ModelFolder& folder, int64_t version,
                                          RunControl& control) {
  const uint64_t stamp = folder.StampOfVersion(version);
  const auto known = loaded_.find(version);
  if (known != loaded_.end() && known->second == stamp &&
      parts_.models.Find(VersionedName(name_, version)).ok()) {
    return absl::OkStatus();
  }
  SetState(version, VersionState{State::kLoading});
  ABSL_RETURN_IF_ERROR(Replace(folder, version, stamp, control));
  loaded_[version] = stamp;
  return absl::OkStatus();
}

absl::Status RepositoryModel::Replace(const ModelFolder& folder, int64_t version, uint64_t stamp,
                                      RunControl& control) {
  const Stopwatch watch;
  LoadedModel loaded{.name = VersionedName(name_, version), .version = version};
  ABSL_RETURN_IF_ERROR(parts_.models.CheckRoomFor(loaded.name));
  ABSL_RETURN_IF_ERROR(folder.Read(version, parts_.platform, loaded));
  // Otherwise the program and the weights could belong to different models.
  if (folder.StampOfVersion(version) != stamp) {
    return absl::AbortedError("its files changed while they were read");
  }
  const double read_seconds = watch.seconds();
  const std::string handle = loaded.model->handle();
  if (auto resident = parts_.models.FindResident(handle)) loaded.model = std::move(resident);
  ABSL_RETURN_IF_ERROR(AttachConfig(folder.config(), path_, parts_.platform.allocator(), loaded));

  const absl::Cleanup drop_unused_plans = [&] {
    if (parts_.models.FindResident(handle) == nullptr) parts_.engine.Forget(handle);
  };
  const WarmUp warm_up{loaded, parts_.engine, parts_.platform.allocator(), control};
  ABSL_ASSIGN_OR_RETURN(const size_t shapes, warm_up.Run(served_handle_, path_));
  PausePoint("repository-warm");
  ABSL_RETURN_IF_ERROR(parts_.models.Load(loaded));
  spdlog::info("loaded model {} {}: {} in {:.3f} s, and warmed {} shapes in {:.3f} s",
               Quote(loaded.name), handle, FormatBytes(loaded.model->bytes()), read_seconds, shapes,
               watch.seconds() - read_seconds);
  return absl::OkStatus();
}

absl::Status RepositoryModel::Promote(int64_t version) {
  ABSL_ASSIGN_OR_RETURN(LoadedModel loaded, parts_.models.Find(VersionedName(name_, version)));
  loaded.name = name_;
  served_handle_ = loaded.model->handle();
  return parts_.models.Load(std::move(loaded));
}

void RepositoryModel::Retire(const std::vector<int64_t>& wanted) {
  std::erase_if(loaded_, [&](const auto& entry) {
    if (std::ranges::binary_search(wanted, entry.first, std::greater())) return false;
    const std::string name = VersionedName(name_, entry.first);
    if (parts_.models.Unload(name).ok()) spdlog::info("unloaded model {}", Quote(name));
    return true;
  });
}

void RepositoryModel::RecordFailure(std::optional<int64_t> version, const absl::Status& status) {
  const std::string name = version ? VersionedName(name_, *version) : name_;
  spdlog::error("model {} does not load: {}", Quote(name), status.message());
  SetState(version, VersionState{State::kUnavailable, std::string(status.message())});
  ExplainAbsence(name, status);
}

void RepositoryModel::ExplainAbsence(const std::string& name, const absl::Status& status) {
  if (!parts_.models.Find(name).ok()) parts_.models.ExplainAbsence(name, status);
}

void RepositoryModel::ClearStates() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [version, state] : states_) {
    if (version) parts_.models.ExplainAbsence(VersionedName(name_, *version), absl::OkStatus());
  }
  parts_.models.ExplainAbsence(name_, absl::OkStatus());
  states_.clear();
}

void RepositoryModel::SetState(std::optional<int64_t> version, std::optional<VersionState> state) {
  const std::scoped_lock lock(mutex_);
  if (state) {
    states_[version] = *std::move(state);
  } else {
    states_.erase(version);
  }
}

}  // namespace opserve
