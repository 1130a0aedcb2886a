#ifndef OPSERVE_SERVER_MODELS_SERVED_MODELS_H_
#define OPSERVE_SERVER_MODELS_SERVED_MODELS_H_

#include <string>
#include <vector>

#include "server/models/model_table.h"

// Looks up models by name and version. A model that a client loaded by name is version 1.

namespace opserve {

// An empty `version` means the version that the bare name serves. The result has a config.
absl::StatusOr<LoadedModel> FindServed(const ModelTable& models, const std::string& name,
                                       const std::string& version);

// Every version of the model, or of all models if `name` is empty, by name and version.
std::vector<LoadedModel> ListServed(const ModelTable& models, std::string_view name = "");

// The name without its "/VERSION".
std::string_view BaseName(const LoadedModel& loaded);
int64_t ServedVersion(const LoadedModel& loaded);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_SERVED_MODELS_H_
