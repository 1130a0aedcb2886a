#ifndef OPSERVE_SERVER_MODELS_WARM_UP_H_
#define OPSERVE_SERVER_MODELS_WARM_UP_H_

#include <filesystem>
#include <map>
#include <string>

#include "server/models/model_table.h"

namespace opserve::kserve {

using InputTypes = std::map<std::string, TensorType>;

absl::StatusOr<NamedTensors> ZeroFeeds(const InputTypes& inputs, HostAllocator& allocator);

struct WarmUp {
  // Runs a repository's model on its hot shapes, or else on those of the `predecessor` that it is
  // to replace; then on the samples of its model_warmup, whose files lie in `folder`, or else on
  // the shapes that it declares. Returns how many ran. An error means that it is not fit to serve.
  absl::StatusOr<size_t> Run(const std::string& predecessor,
                             const std::filesystem::path& folder) const;

  const LoadedModel& loaded;
  Engine& engine;
  HostAllocator& allocator;
  RunControl& control;
};

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_MODELS_WARM_UP_H_
