#ifndef OPSERVE_SERVER_MODELS_MODEL_INTERFACE_H_
#define OPSERVE_SERVER_MODELS_MODEL_INTERFACE_H_

#include <string_view>

#include "server/models/loaded_model.h"

// Checks calls against the inputs and outputs that a named model declares. A model without a name
// has no such restrictions.

namespace opserve {

// Refuses feeds that are not declared inputs, such as weights, or that do not match the
// configuration. Where an input has a `reshape`, its feed must already have that shape.
absl::Status CheckFeeds(const LoadedModel& loaded, const NamedTensors& feeds);

// Refuses the outputs that the configuration leaves out.
absl::Status CheckFetch(const LoadedModel& loaded, const Strings& fetch);

bool DeclaresOutput(const LoadedModel& loaded, std::string_view name);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_MODEL_INTERFACE_H_
