#ifndef OPSERVE_SERVER_MODELS_MODEL_INTERFACE_H_
#define OPSERVE_SERVER_MODELS_MODEL_INTERFACE_H_

#include <string_view>

#include "server/models/loaded_model.h"

// Holds calls to what a named model declares. A model without a name is open.

namespace opserve {

// Refuses feeds that are not declared inputs, such as weights, and those that the configuration
// rules out. The feeds have the model's own shapes, which a `reshape` gives where there is one.
absl::Status CheckFeeds(const LoadedModel& loaded, const NamedTensors& feeds);

bool DeclaresOutput(const LoadedModel& loaded, std::string_view name);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_MODEL_INTERFACE_H_
