#include "client/cli/commands.h"

#include <filesystem>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/cli/generated_feeds.h"
#include "client/cli/graph_file.h"
#include "client/cli/json_output.h"
#include "client/cli/progress_line.h"
#include "client/cli/tensor_files.h"
#include "client/cli/text_output.h"
#include "client/cpp/client.h"

namespace opserve::cli {
namespace {

using client::Client;

template <typename Response>
absl::StatusOr<std::string> Format(const absl::StatusOr<Response>& response,
                                   const GlobalOptions& global) {
  if (!response.ok()) return response.status();
  return global.json ? ToJson(*response) : ToText(*response);
}

absl::StatusOr<v1::ModelInfo> LoadTarget(const Client& client, const ModelArguments& arguments,
                                         client::LoadOptions options) {
  ProgressLine progress("loading");
  options.progress = progress.Callback();
  options.strict_shapes = arguments.strict_shapes;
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

// A loaded model takes precedence over a file of the same name. A leading "./" selects the file.
// Returns what the server calls the model, or nothing for a file.
absl::StatusOr<std::optional<std::string>> ReferenceOf(const Client& client,
                                                       const std::string& target) {
  if (target.starts_with('/') || target.starts_with('.')) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const std::optional<v1::ModelInfo> model, FindLoaded(client, target));
  if (model)
    return target == model->name() || !model->handle().starts_with(target) ? target
                                                                           : model->handle();
  std::error_code error;
  if (std::filesystem::exists(target, error) || target.find_first_of("./") != target.npos)
    return std::nullopt;
  return target;
}

// The server can only say which op misses a value, and the user needs to know what to type.
absl::Status ExplainMissingInputs(const Client& client, const std::string& model,
                                  const std::vector<v1::Tensor>& feeds,
                                  const absl::Status& failure) {
  if (!absl::StrContains(failure.message(), "is not fed")) return failure;
  const std::optional<v1::ModelInfo> info = FindLoaded(client, model).value_or(std::nullopt);
  if (!info) return failure;
  std::string missing;
  for (const v1::InputInfo& input : info->inputs()) {
    if (std::ranges::count(feeds, input.name(), &v1::Tensor::name) > 0) continue;
    absl::StrAppend(&missing, missing.empty() ? "" : "; ", "input ", Quote(input.name()),
                    " is missing: give it as -i ", input.name(), "=FILE.npy");
    if (!input.dtype().empty())
      absl::StrAppend(&missing, ", with ", input.dtype(), "[", absl::StrJoin(input.shape(), ","),
                      "]");
  }
  return missing.empty() ? failure : InvalidArgument(missing, " (", failure.message(), ")");
}

absl::StatusOr<std::string> Run(const GlobalOptions& global, ModelArguments arguments) {
  // A file is loaded with these as its outputs, and a loaded model gives them for this call.
  std::vector<std::string> fetch;
  if (!arguments.fetch.empty()) {
    ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> loaded,
                          ReferenceOf(Connect(global), arguments.target));
    if (loaded) fetch = std::exchange(arguments.fetch, {});
  }
  return WithModel(global, arguments,
                   [&](const Client& client, const std::string& model,
                       const std::vector<v1::Tensor>& feeds) -> absl::StatusOr<std::string> {
                     const ProgressLine progress("running");
                     const absl::StatusOr<v1::RunResponse> response =
                         client.Run(model, feeds, OptionsOf(arguments), fetch);
                     if (!response.ok())
                       return ExplainMissingInputs(client, model, feeds, response.status());
                     if (!arguments.output.empty()) {
                       ABSL_RETURN_IF_ERROR(WriteTensors(arguments.output, response->outputs()));
                     }
                     return global.json ? ToJson(*response, arguments.output.empty())
                                        : ToText(*response);
                   });
}

absl::StatusOr<std::string> Tune(const GlobalOptions& global, const ModelArguments& arguments) {
  return WithModel(
      global, arguments,
      [&](const Client& client, const std::string& model,
          const std::vector<v1::Tensor>& feeds) -> absl::StatusOr<std::string> {
        std::vector<std::vector<v1::Tensor>> samples;
        if (!feeds.empty() || arguments.samples.empty()) samples.push_back(feeds);
        if (!samples.empty() && (feeds.empty() || !arguments.shapes.empty())) {
          ABSL_ASSIGN_OR_RETURN(samples[0], CompleteFeeds(client, model, feeds, arguments.shapes));
        }
        for (const std::string& file : arguments.samples) {
          ABSL_ASSIGN_OR_RETURN(samples.emplace_back(), ReadTensors({file}));
        }
        ProgressLine progress("tuning");
        return Format(
            client.TuneOnSamples(model, samples, OptionsOf(arguments), progress.Callback()),
            global);
      });
}

absl::StatusOr<uint32_t> ToCount(std::string_view flag, const std::string& text) {
  uint32_t count = 0;
  if (text.empty() || absl::SimpleAtoi(text, &count)) return count;
  return InvalidArgument(flag, " is ", Quote(text), ": it must be a whole number, 0 or more");
}

absl::StatusOr<v1::Batching> BatchingOf(const BatchingArguments& arguments) {
  ABSL_ASSIGN_OR_RETURN(const uint32_t rows, ToCount("--max-batch-size", arguments.max_size));
  ABSL_ASSIGN_OR_RETURN(const uint32_t queue, ToCount("--max-queue-size", arguments.max_queue));
  v1::Batching batching;
  batching.set_max_batch_size(rows);
  batching.set_max_queue_size(queue);
  batching.set_max_delay_seconds(arguments.max_delay_seconds);
  for (const std::string& text : arguments.preferred_sizes) {
    ABSL_ASSIGN_OR_RETURN(const uint32_t size, ToCount("--preferred-batch-size", text));
    batching.add_preferred_batch_sizes(size);
  }
  if (rows == 0 && batching.ByteSizeLong() > 0) {
    return InvalidArgument("the other batching flags need --max-batch-size");
  }
  return batching;
}

absl::StatusOr<std::string> Load(const GlobalOptions& global, const ModelArguments& arguments) {
  client::LoadOptions options{arguments.name, OptionsOf(arguments)};
  ABSL_ASSIGN_OR_RETURN(options.batching, BatchingOf(arguments.batching));
  return Format(LoadTarget(Connect(global), arguments, options), global);
}

// Exits with 1 if the model would not load.
absl::StatusOr<int> Inspect(const GlobalOptions& global, const ModelArguments& arguments) {
  const Client client = Connect(global);
  ABSL_ASSIGN_OR_RETURN(const std::optional<v1::ModelInfo> loaded,
                        FindLoaded(client, arguments.target));
  if (loaded) {
    ABSL_RETURN_IF_ERROR(Print(global.json ? ToJson(*loaded) : ToText(*loaded)));
    return 0;
  }
  const auto inspect = [&] {
    ProgressLine progress("reading");
    return client.Inspect(arguments.target, progress.Callback());
  };
  ABSL_ASSIGN_OR_RETURN(const v1::InspectResponse response, inspect());
  ABSL_RETURN_IF_ERROR(Print(global.json ? ToJson(response) : ToText(response)));
  return response.problem().empty() ? 0 : 1;
}

absl::StatusOr<std::string> Unload(const GlobalOptions& global, const ModelArguments& arguments) {
  const Client client = Connect(global);
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> reference,
                        ReferenceOf(client, arguments.target));
  ABSL_RETURN_IF_ERROR(client.Unload(reference.value_or(arguments.target)));
  return global.json ? ToJson(v1::UnloadResponse()) : "";
}

absl::StatusOr<std::string> Models(const GlobalOptions& global) {
  return Format(Connect(global).ListModels(), global);
}

absl::StatusOr<std::string> Ops(const GlobalOptions& global, const ModelArguments& arguments) {
  return Format(Connect(global).ListOps(arguments.target), global);
}

absl::StatusOr<std::string> Devices(const GlobalOptions& global) {
  return Format(Connect(global).ListDevices(), global);
}

std::vector<Option> SourceOptions(ModelArguments& arguments, const std::string& target_help) {
  return {
      {"model", &arguments.target, target_help, true},
      {"-c,--constants", &arguments.constants, "A graph's weights: FILE.npz or NAME=FILE.npy"},
      {"-f,--fetch", &arguments.fetch, "An output, in place of the model's own"},
      {"--device", &arguments.device, "auto, cpu, gpu, gpu:1 and so on"},
      {"--backend", &arguments.backend, "Use this backend where it has a kernel"},
      {"--precision", &arguments.precision,
       "How coarsely a GPU may compute: float32, tf32, float16 or bfloat16"},
      {"--max-error", &arguments.max_error,
       "The relative error that each output may have, such as 0.01; it takes effect once tuned"},
      {"--deterministic", &arguments.deterministic,
       "Use only tactics that give the same bytes on every run"},
      {"--strict-shapes,!--no-strict-shapes", &arguments.strict_shapes,
       "Whether the input sizes that an ONNX file fixes bind, as they do by default"},
  };
}

}  // namespace

absl::StatusOr<std::optional<v1::ModelInfo>> FindLoaded(const Client& client,
                                                        const std::string& target) {
  constexpr size_t kMinDigits = 6;
  ABSL_ASSIGN_OR_RETURN(const v1::ListModelsResponse loaded, client.ListModels(target));
  std::optional<v1::ModelInfo> found;
  for (const v1::ModelInfo& model : loaded.models()) {
    if (model.name() == target ||
        (model.has_version() && absl::StrCat(model.name(), "/", model.version()) == target))
      return model;
  }
  for (const v1::ModelInfo& model : loaded.models()) {
    if (target.size() < kMinDigits || !model.handle().starts_with(target)) continue;
    if (found && found->handle() != model.handle())
      return InvalidArgument("several handles start with ", Quote(target), "; give more digits");
    found = model;
  }
  return found;
}

std::vector<Option> FeedOptions(ModelArguments& arguments) {
  std::vector<Option> options = SourceOptions(
      arguments, "A loaded model's name or handle, a model's file or folder, or a graph file");
  options.push_back(
      {"-i,--input", &arguments.inputs, "NAME=FILE.npy, FILE.npz, or FILE.npy for a sole input"});
  return options;
}

v1::RunOptions OptionsOf(const ModelArguments& arguments) {
  v1::RunOptions options;
  options.set_device(arguments.device);
  options.set_backend(arguments.backend);
  options.set_reference(arguments.reference);
  options.set_profile(arguments.profile);
  options.set_precision(arguments.precision);
  if (arguments.max_error) options.set_max_error(*arguments.max_error);
  options.set_deterministic(arguments.deterministic);
  return options;
}

absl::StatusOr<std::string> WithModel(const GlobalOptions& global, const ModelArguments& arguments,
                                      ModelUse use) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<v1::Tensor> feeds, ReadTensors(arguments.inputs));
  const Client client = Connect(global);
  ABSL_ASSIGN_OR_RETURN(const std::optional<std::string> reference,
                        ReferenceOf(client, arguments.target));
  if (reference) {
    if (!arguments.fetch.empty() || !arguments.constants.empty()) {
      return InvalidArgument("--fetch and --constants were fixed when ", Quote(arguments.target),
                             " was loaded");
    }
    if (!arguments.strict_shapes) {
      return InvalidArgument("--no-strict-shapes goes with a file, and ", Quote(arguments.target),
                             " is loaded already; load it again with that flag");
    }
    return use(client, *reference, feeds);
  }
  ABSL_ASSIGN_OR_RETURN(const v1::ModelInfo model, LoadTarget(client, arguments, {}));
  const absl::Cleanup unload = [&] { client.Unload(model.handle()).IgnoreError(); };
  return use(client, model.handle(), feeds);
}

std::vector<Command> ModelCommands() {
  const auto shared = std::make_shared<ModelArguments>();
  ModelArguments& arguments = *shared;
  const auto action = [&](auto command) {
    return PrintResult(
        [shared, command](const GlobalOptions& global) { return command(global, *shared); });
  };
  std::vector<Option> run = FeedOptions(arguments);
  run.push_back({"-o,--output", &arguments.output, "Write the outputs to a .npy or .npz file"});
  run.push_back({"--reference", &arguments.reference, "Use only the slow reference kernels"});
  run.push_back({"--profile", &arguments.profile, "Time each step"});
  std::vector<Option> tune = FeedOptions(arguments);
  tune.push_back(
      {"--sample", &arguments.samples, "A further sample: FILE.npz with all its inputs"});
  tune.push_back(ShapeOption(arguments.shapes));
  std::vector<Option> load =
      SourceOptions(arguments, "A model's file or folder, or a graph in .json or .txtpb");
  load.push_back({"-n,--name", &arguments.name, "The name to run it by"});
  BatchingArguments& batching = arguments.batching;
  load.push_back({"--max-batch-size", &batching.max_size,
                  "The most rows in a batch, in place of a measured limit"});
  load.push_back({"--max-delay-seconds", &batching.max_delay_seconds,
                  "How long a request may wait for others"});
  load.push_back({"--max-queue-size", &batching.max_queue, "Requests that may wait for a batch"});
  load.push_back({"--preferred-batch-size", &batching.preferred_sizes,
                  "A size that starts without further delay"});
  return {
      {"run", "Run a model or a graph", run, action(Run)},
      {"load", "Make a model or a graph resident", load, action(Load)},
      {"tune", "Tune a model for the shapes of these inputs", tune, action(Tune)},
      {"inspect",
       "Show a model's inputs, outputs and ops, and whether it loads",
       {{"model", &arguments.target, "Its file or folder, or a loaded model's name or handle",
         true}},
       [shared](const GlobalOptions& global) { return Inspect(global, *shared); }},
      {"unload",
       "Drop a loaded model",
       {{"model", &arguments.target, "Its name, or the start of its handle", true}},
       action(Unload)},
      {"models",
       "List the loaded models, and those of the repository that failed",
       {},
       PrintResult(Models)},
      {"ops",
       "List the ops, or describe one",
       {{"op", &arguments.target, "Its name"}},
       action(Ops)},
      {"devices", "List the server's devices", {}, PrintResult(Devices)},
  };
}

}  // namespace opserve::cli
