#ifndef OPSERVE_SERVER_MODELS_REPOSITORY_REPOSITORY_MODEL_H_
#define OPSERVE_SERVER_MODELS_REPOSITORY_REPOSITORY_MODEL_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/models/model_table.h"
#include "server/models/repository/model_repository.h"

namespace opserve {

class ModelFolder;

// The versions of one model of a repository. One thread at a time may change them, and any thread
// may call states() and failures().
class RepositoryModel {
 public:
  struct Parts {
    const Platform& platform;
    Engine& engine;
    ModelTable& models;
  };

  // The state of a version that is not ready. The key std::nullopt stands for the whole model.
  struct VersionState {
    ModelRepository::State state;
    std::string reason;
  };
  using VersionStates = std::map<std::optional<int64_t>, VersionState>;

  RepositoryModel(std::filesystem::path path, const Parts& parts)
      : path_(std::move(path)), name_(path_.filename()), parts_(parts) {}

  // Loads the versions that are new or have changed, then unloads those that the policy no longer
  // selects. If a replacement fails to load, the old version keeps serving. A client's model of
  // this name is unloaded first.
  absl::Status Load(const std::string& config_json, RunControl& control);
  void Unload();

  // The folder's StampOf at the last load.
  uint64_t stamp() const { return stamp_; }
  VersionStates states() const;
  std::vector<ModelRepository::Failure> failures() const;

  bool IsServing() const;
  // Whether the last load failed, at least in part, with no complete earlier load still serving.
  bool is_missing() const { return missing_; }

 private:
  absl::Status LoadFolder(const std::string& config_json, RunControl& control);
  void ClearStates();
  absl::Status LoadVersion(const ModelFolder& folder, int64_t version, RunControl& control);
  absl::Status Replace(const ModelFolder& folder, int64_t version, uint64_t stamp,
                       RunControl& control);
  absl::Status Promote(int64_t version);
  void Retire(const std::vector<int64_t>& wanted);
  void RecordFailure(std::optional<int64_t> version, const absl::Status& status);
  void ExplainAbsence(const std::string& name, const absl::Status& status);
  void SetState(std::optional<int64_t> version, std::optional<VersionState> state);

  const std::filesystem::path path_;
  const std::string name_;
  const Parts parts_;
  uint64_t stamp_ = 0;
  bool missing_ = false;
  std::string served_handle_;           // The handle that the bare name last served.
  std::map<int64_t, uint64_t> loaded_;  // The stamp of each version that was put in the table.
  mutable std::mutex mutex_;
  VersionStates states_;
  std::vector<ModelRepository::Failure> failures_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_REPOSITORY_REPOSITORY_MODEL_H_
