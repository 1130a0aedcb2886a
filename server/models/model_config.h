#ifndef OPSERVE_SERVER_MODELS_MODEL_CONFIG_H_
#define OPSERVE_SERVER_MODELS_MODEL_CONFIG_H_

#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include "server/models/config/config_file.h"
#include "server/models/config/tensor_spec.h"
#include "server/models/model_statistics.h"
#include "server/models/model_table.h"

namespace opserve::kserve {

// What clients see of a named model, or of one version of it.
struct ModelConfig {
  inference::ModelConfig settings;
  SettingLocations locations;
  TensorSpecs inputs{"input"};
  TensorSpecs outputs{"output"};
  const std::shared_ptr<ModelStatistics> statistics = std::make_shared<ModelStatistics>();

  // The outputs with their types worked out, once somebody has asked for them.
  mutable std::mutex mutex;
  mutable std::vector<TensorSpec> described_outputs;
};

// Gives a model that a client has loaded the config and the observer that its graph and its
// batching imply.
void AttachDefaultConfig(LoadedModel& loaded);

// Gives a repository's model its config, observer, batching and device. Files that the settings
// name lie in `folder`.
absl::Status AttachConfig(const ConfigFile& file, const std::filesystem::path& folder,
                       LoadedModel& loaded);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_MODELS_MODEL_CONFIG_H_
