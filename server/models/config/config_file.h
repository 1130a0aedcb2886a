#ifndef OPSERVE_SERVER_MODELS_CONFIG_CONFIG_FILE_H_
#define OPSERVE_SERVER_MODELS_CONFIG_CONFIG_FILE_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "core/base/status.h"
#include "inference/model_config.pb.h"
#include "server/models/config/setting_locations.h"

// Reads Triton's model configuration. Settings that have no effect here are logged, and those
// that Triton does not have, or that would change a model's answers, are refused.

namespace opserve {

struct ConfigFile {
  inference::ModelConfig settings;  // Without the settings that have no effect.
  bool strict_shapes = true;        // These two are the parameters of their names.
  double max_error = 0;
  SettingLocations locations;
};

// Reads the config.pbtxt of a model's folder. Without one, the result is empty.
absl::StatusOr<ConfigFile> ReadConfigFile(const std::filesystem::path& folder);

absl::StatusOr<ConfigFile> ParseConfigJson(std::string_view json);

// Resolves a file name from a setting. It is an error if the name leads out of `folder`.
absl::StatusOr<std::filesystem::path> PathInside(const std::filesystem::path& folder,
                                                 const std::string& name, std::string_view setting);

// Reads a text file of at most 16 MiB, without its byte order mark. Its lines end in "\n".
absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_CONFIG_CONFIG_FILE_H_
