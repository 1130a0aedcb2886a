#include "server/models/repository/model_repository.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <mutex>
#include <ranges>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/base/exceptions.h"
#include "core/base/periodic_task.h"
#include "core/base/suggest.h"
#include "server/models/repository/model_folder.h"
#include "server/models/repository/repository_model.h"
#include "server/models/served_models.h"

namespace opserve {

namespace fs = std::filesystem;

class ModelRepository::Impl {
 public:
  Impl(fs::path root, bool strict_readiness, const RepositoryModel::Parts& parts)
      : root_(std::move(root)), strict_readiness_(strict_readiness), parts_(parts) {}

  void RefuseChanges(absl::Status reason) { changes_allowed_ = std::move(reason); }

  absl::Status LoadAll(RunControl& control, const std::optional<Strings>& only) {
    for (const std::string& name : only.value_or(Strings())) {
      ABSL_RETURN_IF_ERROR(WithContext(CheckHasFolder(name), "--load-model"));
    }
    if (root_.empty()) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const Strings names, Names());
    if (names.empty()) spdlog::warn("{} holds no NAME/VERSION/ folder", Quote(root_.string()));
    ABSL_ASSIGN_OR_RETURN(const ChangeLock change, LockForChange(control));
    for (const std::string& name : only.value_or(names)) {
      LoadModel(Track(name), "", control).IgnoreError();
      ABSL_RETURN_IF_ERROR(control.cancellation.Check());
    }
    return absl::OkStatus();
  }

  void PollEvery(std::chrono::duration<double> interval) {
    poller_ =
        RepeatEvery(interval, [this, last = absl::Status()](const std::stop_token& stop) mutable {
          RunControl control;
          const std::stop_callback on_stop(stop, [&] { control.cancellation.Cancel(); });
          const absl::Status status = CatchExceptions([&] { return Poll(control); });
          if (!status.ok() && status != last && !stop.stop_requested()) {
            spdlog::error("the models stay as they are: {}", status.message());
          }
          last = status;
        });
  }

  absl::Status Load(const std::string& name, const std::string& config_json, RunControl& control) {
    ABSL_RETURN_IF_ERROR(changes_allowed_);
    ABSL_ASSIGN_OR_RETURN(const ChangeLock change, LockForChange(control));
    ABSL_RETURN_IF_ERROR(CheckHasFolder(name));
    return LoadModel(Track(name), config_json, control);
  }

  absl::Status Unload(const std::string& name, RunControl& control) {
    ABSL_RETURN_IF_ERROR(changes_allowed_);
    // A folder with an invalid name is tracked as a failure, and unloading it must clear that.
    if (!IsTracked(name)) {
      ABSL_RETURN_IF_ERROR(CheckModelName(name));
    }
    ABSL_ASSIGN_OR_RETURN(const ChangeLock change, LockForChange(control));
    if (const auto found = tracked_.find(name); found != tracked_.end()) {
      found->second.Unload();
      UpdateReadiness();
    } else if (!parts_.models.Unload(name).ok()) {
      return CheckHasFolder(name);
    }
    spdlog::info("unloaded model {}", Quote(name));
    return absl::OkStatus();
  }

  std::vector<Entry> Index() const {
    std::map<std::string, RepositoryModel::VersionStates> models;
    for (const std::string& name : Names().value_or(Strings())) models[name];
    {
      const std::scoped_lock lock(mutex_);
      for (const auto& [name, model] : tracked_) models[name] = model.states();
    }
    for (const LoadedModel& loaded : ListServed(parts_.models)) {
      const std::string name(BaseName(loaded));
      if (!loaded.version && models.contains(name)) {
        models[name][std::nullopt] = {State::kUnavailable,
                                      "not loaded; until it is, a client's model has its name"};
      } else {
        models[name][ServedVersion(loaded)].state = State::kReady;
      }
    }
    std::vector<Entry> entries;
    for (const auto& [name, states] : models) {
      if (states.empty())
        entries.push_back({name, std::nullopt, State::kUnavailable, "not loaded"});
      for (const auto& [version, known] : states) {
        entries.push_back({name, version, known.state, known.reason});
      }
    }
    return entries;
  }

  std::vector<Failure> Failures() const {
    std::vector<Failure> failures;
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, model] : tracked_) {
      std::ranges::move(model.failures(), std::back_inserter(failures));
    }
    return failures;
  }

  absl::Status CheckNameIsFree(const std::string& name, RunControl& control) {
    if (root_.empty() || name.empty()) return absl::OkStatus();
    const absl::Status folder = CheckHasFolder(name);
    if (folder.ok()) return NameIsReserved(name);
    if (!IsTracked(name)) return absl::OkStatus();
    // The folder is gone, but without polling its model may still be tracked.
    ABSL_ASSIGN_OR_RETURN(const ChangeLock change, LockForChange(control));
    const auto model = tracked_.find(name);
    if (model == tracked_.end()) return absl::OkStatus();
    if (!Names().ok() || model->second.IsServing()) return NameIsReserved(name);
    Forget(model);
    return absl::OkStatus();
  }

  bool ready() const { return ready_; }

  void ReportReadinessTo(std::function<void(bool)> report) {
    const std::scoped_lock lock(reporting_);
    report_ = std::move(report);
    if (report_) report_(ready_);
  }

 private:
  using ChangeLock = std::unique_lock<std::mutex>;
  using Tracked = std::map<std::string, RepositoryModel>;

  // The callers of these three hold the ChangeLock.
  absl::Status LoadModel(RepositoryModel& model, const std::string& config_json,
                         RunControl& control) {
    const absl::Cleanup update = [this] { UpdateReadiness(); };
    return model.Load(config_json, control);
  }

  Tracked::iterator Forget(Tracked::iterator model) {
    model->second.Unload();
    UpdateReadiness();
    parts_.models.Release(model->first);
    const std::scoped_lock lock(mutex_);
    return tracked_.erase(model);
  }

  void UpdateReadiness() {
    const bool ready = !strict_readiness_ || std::ranges::none_of(tracked_ | std::views::values,
                                                                  &RepositoryModel::is_missing);
    const std::scoped_lock lock(reporting_);
    if (ready_.exchange(ready) != ready && report_) report_(ready);
  }

  bool IsTracked(const std::string& name) const {
    const std::scoped_lock lock(mutex_);
    return tracked_.contains(name);
  }

  // Loads and unloads happen one at a time. The wait can be cancelled.
  absl::StatusOr<ChangeLock> LockForChange(RunControl& control) {
    constexpr std::chrono::milliseconds kInterval(5);
    ChangeLock change(changing_, std::defer_lock);
    while (!change.try_lock()) {
      control.poll();
      ABSL_RETURN_IF_ERROR(control.cancellation.Check());
      std::this_thread::sleep_for(kInterval);
    }
    return change;
  }

  absl::StatusOr<Strings> Names() const {
    if (root_.empty()) return FailedPrecondition("the server has no --model-repository");
    const absl::StatusOr<std::vector<fs::path>> folders = FoldersIn(root_);
    if (!folders.ok()) return WithContext(folders.status(), "--model-repository");
    Strings names;
    for (const fs::path& folder : *folders) names.push_back(folder.filename());
    return names;
  }

  // A client's name is compared with those in the folder, so it cannot lead out of it.
  absl::Status CheckHasFolder(const std::string& name) const {
    ABSL_RETURN_IF_ERROR(CheckModelName(name));
    if (root_.empty()) {
      return NotFound("there is no model ", Quote(name), ": the server has no --model-repository");
    }
    ABSL_ASSIGN_OR_RETURN(const Strings names, Names());
    if (std::ranges::count(names, name) > 0) return absl::OkStatus();
    return NotFound("--model-repository has no model ", Quote(name), Suggest(name, names));
  }

  RepositoryModel& Track(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    return tracked_.try_emplace(name, root_ / name, parts_).first->second;
  }

  // A change counts once two polls have seen the same, so that files are not read mid-copy.
  absl::Status Poll(RunControl& control) {
    ABSL_ASSIGN_OR_RETURN(const Strings names, Names());
    std::map<std::string, uint64_t> stamps;
    for (const std::string& name : names) stamps[name] = StampOf(root_ / name);
    const std::map<std::string, uint64_t> before = std::exchange(polled_, stamps);
    ABSL_ASSIGN_OR_RETURN(const ChangeLock change, LockForChange(control));
    for (auto model = tracked_.begin(); model != tracked_.end();) {
      const std::string& name = model->first;
      if (stamps.contains(name) || before.contains(name) || CheckHasFolder(name).ok()) {
        ++model;
        continue;
      }
      spdlog::info("unloading model {}, whose folder is gone", Quote(name));
      model = Forget(model);
    }
    for (const auto& [name, stamp] : stamps) {
      const auto earlier = before.find(name);
      if (earlier == before.end() || earlier->second != stamp) continue;
      RepositoryModel& model = Track(name);
      // The loads before this one may have taken long.
      if (model.stamp() == stamp || StampOf(root_ / name) != stamp) continue;
      LoadModel(model, "", control).IgnoreError();
      ABSL_RETURN_IF_ERROR(control.cancellation.Check());
    }
    return absl::OkStatus();
  }

  const fs::path root_;
  const bool strict_readiness_;
  absl::Status changes_allowed_;
  const RepositoryModel::Parts parts_;
  std::mutex changing_;
  mutable std::mutex mutex_;
  std::atomic<bool> ready_ = true;
  std::mutex reporting_;
  std::function<void(bool)> report_;
  Tracked tracked_;                         // Changed under both locks.
  std::map<std::string, uint64_t> polled_;  // The stamps that the last poll saw.
  std::jthread poller_;                     // Last, so that it ends first.
};

ModelRepository::ModelRepository(std::string root, bool strict_readiness, const Platform& platform,
                                 Engine& engine, ModelTable& models)
    : impl_(std::make_unique<Impl>(std::move(root), strict_readiness,
                                   RepositoryModel::Parts{platform, engine, models})) {}

ModelRepository::~ModelRepository() = default;

absl::Status ModelRepository::LoadAll(RunControl& control, const std::optional<Strings>& only) {
  return impl_->LoadAll(control, only);
}

void ModelRepository::RefuseChanges(absl::Status reason) {
  impl_->RefuseChanges(std::move(reason));
}

void ModelRepository::PollEvery(double seconds) {
  if (seconds > 0) impl_->PollEvery(std::chrono::duration<double>(seconds));
}

absl::Status ModelRepository::Load(const std::string& name, const std::string& config_json,
                                   RunControl& control) {
  return impl_->Load(name, config_json, control);
}

absl::Status ModelRepository::Unload(const std::string& name, RunControl& control) {
  return impl_->Unload(name, control);
}

std::vector<ModelRepository::Entry> ModelRepository::Index() const { return impl_->Index(); }

std::vector<ModelRepository::Failure> ModelRepository::Failures() const {
  return impl_->Failures();
}

absl::Status ModelRepository::CheckNameIsFree(const std::string& name, RunControl& control) {
  return impl_->CheckNameIsFree(name, control);
}

bool ModelRepository::ready() const { return impl_->ready(); }

ModelRepository::Watch ModelRepository::WatchReadiness(std::function<void(bool)> report) {
  impl_->ReportReadinessTo(std::move(report));
  return {impl_.get(), [](Impl* impl) { impl->ReportReadinessTo(nullptr); }};
}

}  // namespace opserve
