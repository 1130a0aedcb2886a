#ifndef OPSERVE_SERVER_MODELS_MODEL_CONFIG_H_
#define OPSERVE_SERVER_MODELS_MODEL_CONFIG_H_

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/models/config/config_file.h"
#include "server/models/config/sequence_config.h"
#include "server/models/config/tensor_spec.h"
#include "server/models/model_statistics.h"
#include "server/models/model_table.h"

namespace opserve {

// The configuration of a named model, or of one version of it. It is constant once the model is
// loaded, apart from members with their own locks, so any thread may read it.
struct ModelConfig {
  inference::ModelConfig settings;
  SettingLocations locations;
  TensorSpecs inputs{"input"};
  TensorSpecs outputs{"output"};
  std::optional<SequenceConfig> sequence;
  // The model has no config.pbtxt and its inputs' first axis is free, so Triton would take that
  // axis for a batch's. Nothing limits the rows.
  bool has_implied_rows = false;
  const std::shared_ptr<ModelStatistics> statistics = std::make_shared<ModelStatistics>();

  // Caches the result of DescribeOutputs.
  mutable std::mutex mutex;
  mutable std::vector<TensorSpec> described_outputs;
};

// Attaches a config, derived from its graph and its batching, to a model that a client has loaded.
void AttachDefaultConfig(LoadedModel& loaded);

// Attaches a config to a repository's model, and sets its batching and device from it. File names
// in the settings are relative to `folder`.
absl::Status AttachConfig(const ConfigFile& file, const std::filesystem::path& folder,
                          HostAllocator& allocator, LoadedModel& loaded);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_MODEL_CONFIG_H_
