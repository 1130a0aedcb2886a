#include "client/cli/commands.h"

#include <filesystem>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "client/cli/graph_file.h"
#include "client/cli/json_output.h"
#include "client/cli/progress_line.h"
#include "client/cli/tensor_files.h"
#include "client/cli/text_output.h"
#include "client/cpp/client.h"

namespace opserve::cli {
namespace {

using client::Client;

Client Connect(const Arguments& arguments) {
  Client client(arguments.server);
  if (arguments.timeout_seconds == 0) return client;
  return client.WithTimeout(std::chrono::duration<double>(arguments.timeout_seconds));
}

v1::RunOptions OptionsOf(const Arguments& arguments) {
  v1::RunOptions options;
  options.set_device(arguments.device);
  options.set_backend(arguments.backend);
  options.set_reference(arguments.reference);
  options.set_profile(arguments.profile);
  return options;
}

template <typename Response>
absl::StatusOr<std::string> Print(const absl::StatusOr<Response>& response,
                                  const Arguments& arguments) {
  if (!response.ok()) return response.status();
  return arguments.json ? ToJson(*response) : ToText(*response);
}

absl::StatusOr<v1::ModelInfo> LoadTarget(const Client& client, const Arguments& arguments,
                                         client::LoadOptions options) {
  ProgressLine progress("loading");
  options.progress = progress.Callback();
  ABSL_ASSIGN_OR_RETURN(std::optional<v1::Graph> graph, ReadGraphFile(arguments.target));
  if (!graph) {
    if (!arguments.constants.empty()) {
      return InvalidArgument("--constants goes with a graph; a model's files have their own");
    }
    return client.LoadFiles(arguments.target, arguments.fetch, options);
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Tensor> constants, ReadTensors(arguments.constants));
  graph->mutable_constants()->Add(constants.begin(), constants.end());
  if (!arguments.fetch.empty()) {
    graph->mutable_fetch()->Assign(arguments.fetch.begin(), arguments.fetch.end());
  }
  return client.Load(*std::move(graph), options);
}

// A loaded model goes before a file of the same name, which "./" reaches.
absl::StatusOr<bool> NamesFile(const Client& client, const std::string& target) {
  if (target.find('/') != target.npos) return true;
  ABSL_ASSIGN_OR_RETURN(const v1::ListModelsResponse loaded, client.ListModels());
  for (const v1::ModelInfo& model : loaded.models()) {
    if (model.name() == target) return false;
  }
  std::error_code error;
  return std::filesystem::exists(target, error) || target.find('.') != target.npos;
}

using ModelUse = absl::FunctionRef<absl::StatusOr<std::string>(
    const Client&, const std::string& model, const std::vector<v1::Tensor>& feeds)>;

// A target that is a file stays loaded only while it is used.
absl::StatusOr<std::string> WithModel(const Arguments& arguments, ModelUse use) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Tensor> feeds, ReadTensors(arguments.inputs));
  const Client client = Connect(arguments);
  ABSL_ASSIGN_OR_RETURN(const bool is_file, NamesFile(client, arguments.target));
  if (!is_file) {
    if (!arguments.fetch.empty() || !arguments.constants.empty()) {
      return InvalidArgument("--fetch and --constants were fixed when ", Quote(arguments.target),
                             " was loaded");
    }
    return use(client, arguments.target, feeds);
  }
  ABSL_ASSIGN_OR_RETURN(const v1::ModelInfo model, LoadTarget(client, arguments, {}));
  const absl::Cleanup unload = [&] { client.Unload(model.handle()).IgnoreError(); };
  return use(client, model.handle(), feeds);
}

}  // namespace

absl::StatusOr<std::string> Run(const Arguments& arguments) {
  return WithModel(arguments,
                   [&](const Client& client, const std::string& model,
                       const std::vector<v1::Tensor>& feeds) -> absl::StatusOr<std::string> {
                     const ProgressLine progress("running (new shapes are tuned first)");
                     ABSL_ASSIGN_OR_RETURN(const v1::RunResponse response,
                                           client.Run(model, feeds, OptionsOf(arguments)));
                     if (!arguments.output.empty()) {
                       ABSL_RETURN_IF_ERROR(WriteTensors(arguments.output, response.outputs()));
                     }
                     return arguments.json ? ToJson(response, arguments.output.empty())
                                           : ToText(response);
                   });
}

absl::StatusOr<std::string> Tune(const Arguments& arguments) {
  return WithModel(arguments, [&](const Client& client, const std::string& model,
                                  const std::vector<v1::Tensor>& feeds) {
    ProgressLine progress("tuning");
    return Print(client.Tune(model, feeds, OptionsOf(arguments), progress.Callback()), arguments);
  });
}

absl::StatusOr<std::string> Load(const Arguments& arguments) {
  return Print(LoadTarget(Connect(arguments), arguments, {arguments.name, OptionsOf(arguments)}),
               arguments);
}

absl::StatusOr<std::string> Inspect(const Arguments& arguments) {
  ProgressLine progress("reading");
  return Print(Connect(arguments).Inspect(arguments.target, progress.Callback()), arguments);
}

absl::StatusOr<std::string> Unload(const Arguments& arguments) {
  ABSL_RETURN_IF_ERROR(Connect(arguments).Unload(arguments.target));
  return arguments.json ? ToJson(v1::UnloadResponse()) : "";
}

absl::StatusOr<std::string> Models(const Arguments& arguments) {
  return Print(Connect(arguments).ListModels(), arguments);
}

absl::StatusOr<std::string> Ops(const Arguments& arguments) {
  return Print(Connect(arguments).ListOps(arguments.target), arguments);
}

absl::StatusOr<std::string> Devices(const Arguments& arguments) {
  return Print(Connect(arguments).ListDevices(), arguments);
}

absl::StatusOr<std::string> CacheStats(const Arguments& arguments) {
  return Print(Connect(arguments).GetCacheStats(), arguments);
}

}  // namespace opserve::cli
