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

namespace opserve {

// By name, without hidden ones.
absl::StatusOr<std::vector<std::filesystem::path>> FoldersIn(const std::filesystem::path& parent);

// Changes when the file does, or any file under the folder. It reads none of them.
uint64_t StampOf(const std::filesystem::path& path);

// One model's folder.
class ModelFolder {
 public:
  // `config_json`, unless empty, stands for its config.pbtxt.
  static absl::StatusOr<ModelFolder> Open(std::filesystem::path path,
                                          const std::string& config_json);

  const std::filesystem::path& path() const { return path_; }
  const kserve::ConfigFile& config() const { return config_; }

  // Those that its version policy wants, the highest first. There is at least one.
  const std::vector<int64_t>& versions() const { return wanted_; }

  // Changes with all that a version is made of: its files and the settings.
  uint64_t StampOfVersion(int64_t version) const;

  absl::StatusOr<std::shared_ptr<const Model>> Read(int64_t version,
                                                    const Platform& platform) const;

 private:
  absl::Status FindVersions();
  absl::Status ApplyPolicy();
  absl::StatusOr<std::vector<std::filesystem::path>> FilesOf(int64_t version) const;

  std::filesystem::path path_;
  kserve::ConfigFile config_;
  std::map<int64_t, std::filesystem::path> folders_;
  std::vector<int64_t> wanted_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_REPOSITORY_MODEL_FOLDER_H_
