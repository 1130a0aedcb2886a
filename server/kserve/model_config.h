#ifndef OPSERVE_SERVER_KSERVE_MODEL_CONFIG_H_
#define OPSERVE_SERVER_KSERVE_MODEL_CONFIG_H_

#include <filesystem>
#include <memory>
#include <mutex>
#include <vector>

#include "server/kserve/config_file.h"
#include "server/kserve/ports.h"
#include "server/model_statistics.h"
#include "server/model_table.h"

namespace opserve::kserve {

// What clients see of a named model, or of one version of it.
struct ModelConfig {
  inference::ModelConfig settings;
  SettingPlaces places;
  Ports inputs{"input"};
  Ports outputs{"output"};
  const std::shared_ptr<ModelStatistics> statistics = std::make_shared<ModelStatistics>();

  // The outputs with their types worked out, once somebody has asked for them.
  mutable std::mutex mutex;
  mutable std::vector<Port> described_outputs;
};

// Gives a model that a client has loaded the config and the observer that its graph and its
// batching imply.
void Equip(LoadedModel& loaded);

// Gives a repository's model its config, observer, batching and device. Files that the settings
// name lie in `folder`.
absl::Status Configure(const ConfigFile& file, const std::filesystem::path& folder,
                       LoadedModel& loaded);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_KSERVE_MODEL_CONFIG_H_
