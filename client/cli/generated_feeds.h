#ifndef OPSERVE_CLIENT_CLI_GENERATED_FEEDS_H_
#define OPSERVE_CLIENT_CLI_GENERATED_FEEDS_H_

#include <string>
#include <vector>

#include "client/cli/command.h"
#include "client/cpp/client.h"

namespace opserve::cli {

// The option that fills `shapes`.
Option ShapeOption(std::vector<std::string>& shapes);

// Adds generated data for each input of a loaded model that `feeds` lack. Floats are in [0, 1).
// Other dtypes are all ones, which are valid as ids and masks. `shapes` have the form
// NAME=1,3,224,224 or NAME=int64[1,128]; a model's only input needs no name.
absl::StatusOr<std::vector<v1::Tensor>> CompleteFeeds(const client::Client& client,
                                                      const std::string& model,
                                                      std::vector<v1::Tensor> feeds,
                                                      const std::vector<std::string>& shapes);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_GENERATED_FEEDS_H_
