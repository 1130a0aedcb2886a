#ifndef OPSERVE_SERVER_MODELS_REPOSITORY_MODEL_FOLDER_H_
#define OPSERVE_SERVER_MODELS_REPOSITORY_MODEL_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/compiler/model.h"
#include "core/kernel/platform.h"
#include "server/models/config/config_file.h"

// The files of a model repository.
#include "server/models/loaded_model.h"

namespace opserve {

// The subfolders that are not hidden, sorted by name.
absl::StatusOr<std::vector<std::filesystem::path>> FoldersIn(const std::filesystem::path& parent);

// A hash of names, sizes and times that changes when the file does, or any file under the folder.
// It reads no contents.
uint64_t StampOf(const std::filesystem::path& path);

// One model's folder, with its parsed configuration and its versions. It is immutable once opened.
class ModelFolder {
 public:
  // `config_json`, unless empty, stands for its config.pbtxt.
  static absl::StatusOr<ModelFolder> Open(std::filesystem::path path,
                                          const std::string& config_json);

  const std::filesystem::path& path() const { return path_; }
  const ConfigFile& config() const { return config_; }

  // The versions that the version policy selects, the highest first. There is at least one.
  const std::vector<int64_t>& versions() const { return wanted_; }

  // A hash that changes when the version's files or the model's settings do.
  uint64_t StampOfVersion(int64_t version) const;

  // Sets the model and the summary.
  absl::Status Read(int64_t version, const Platform& platform, LoadedModel& loaded) const;

 private:
  absl::Status FindVersions();
  absl::Status ApplyPolicy();
  absl::StatusOr<std::vector<std::filesystem::path>> FilesOf(int64_t version) const;

  std::filesystem::path path_;
  ConfigFile config_;
  std::map<int64_t, std::filesystem::path> folders_;
  std::vector<int64_t> wanted_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_REPOSITORY_MODEL_FOLDER_H_
