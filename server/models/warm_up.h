#ifndef OPSERVE_SERVER_MODELS_WARM_UP_H_
#define OPSERVE_SERVER_MODELS_WARM_UP_H_

#include <filesystem>
#include <map>
#include <string>

#include "server/models/model_table.h"

namespace opserve {

using InputTypes = std::map<std::string, TensorType>;

absl::StatusOr<NamedTensors> ZeroFeeds(const InputTypes& inputs, HostAllocator& allocator);

// Builds a repository model's plans before it serves. It lives on the loading thread.
struct WarmUp {
  // First runs the model on its hot shapes, or if it has none, on those of the `predecessor` that
  // it replaces. Then runs the samples of its model_warmup, whose files are in `folder`, or if it
  // has none, its declared shapes. Returns the number of runs. After an error the model must not
  // serve.
  absl::StatusOr<size_t> Run(const std::string& predecessor,
                             const std::filesystem::path& folder) const;

  const LoadedModel& loaded;
  Engine& engine;
  HostAllocator& allocator;
  RunControl& control;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_WARM_UP_H_
