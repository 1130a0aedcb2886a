#ifndef OPSERVE_CLIENT_CLI_COMMANDS_H_
#define OPSERVE_CLIENT_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "client/cli/command.h"
#include "client/cpp/client.h"

namespace opserve::cli {

struct BatchingArguments {
  std::string max_size;
  double max_delay_seconds = 0;
  std::string max_queue;
  std::vector<std::string> preferred_sizes;
};

// Which model a command works on, with which inputs and how.
struct ModelArguments {
  std::string target;  // A path, a model's name or handle, or an op's name.
  std::string name;
  std::vector<std::string> inputs;
  std::vector<std::string> constants;
  std::vector<std::string> fetch;
  std::string output;
  std::string device;
  std::string backend;
  std::string precision;
  std::optional<double> max_error;
  std::vector<std::string> samples;
  std::vector<std::string> shapes;
  bool deterministic = false;
  bool strict_shapes = true;
  bool reference = false;
  bool profile = false;
  BatchingArguments batching;
};

// The model, its inputs and the options of its run.
std::vector<Option> FeedOptions(ModelArguments& arguments);

v1::RunOptions OptionsOf(const ModelArguments& arguments);

using ModelUse = absl::FunctionRef<absl::StatusOr<std::string>(
    const client::Client&, const std::string& model, const std::vector<v1::Tensor>& feeds)>;

// Calls `use` with a loaded model and its feeds, and returns the result. If the target is a file,
// it is loaded first and unloaded afterwards.
absl::StatusOr<std::string> WithModel(const GlobalOptions& global, const ModelArguments& arguments,
                                      ModelUse use);

// The loaded model that has this name or this handle, or whose handle alone starts so.
absl::StatusOr<std::optional<v1::ModelInfo>> FindLoaded(const client::Client& client,
                                                        const std::string& target);

// run, load, tune, inspect, unload, models, ops and devices.
std::vector<Command> ModelCommands();

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_COMMANDS_H_
