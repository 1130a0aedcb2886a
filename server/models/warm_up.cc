#include "server/models/warm_up.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <utility>

#include "server/models/config/config_file.h"
#include "server/models/config/datatypes.h"
#include "server/models/model_config.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;

// The inputs' types at this batch size, if no other size is free.
std::optional<InputTypes> DeclaredInputTypes(const ModelConfig& config, int64_t rows) {
  InputTypes inputs;
  for (const TensorSpec& input : config.inputs.all()) {
    if (input.optional) continue;
    if (!input.dtype || !input.shape) return std::nullopt;
    TensorType type{*input.dtype, input.model_shape.value_or(*input.shape)};
    const bool has_batch_axis = config.settings.max_batch_size() > 0 || type.rank() > 1;
    if (has_batch_axis && type.rank() > 0 && type.shape[0] < 0) type.shape[0] = rows;
    if (!Validate(type).ok()) return std::nullopt;
    inputs[input.name] = std::move(type);
  }
  return inputs;
}

absl::Status CheckOutput(const TensorSpec& output, const Tensor& computed) {
  ABSL_ASSIGN_OR_RETURN(const Tensor tensor, TensorForClient(output, computed));
  if (!output.shape || MatchesShape(tensor.type().shape, *output.shape)) return absl::OkStatus();
  return InvalidArgument("output ", Quote(output.name), " has shape ",
                         ToString(tensor.type().shape), ", but the model's configuration says ",
                         ToString(*output.shape));
}

absl::Status CheckOutputs(const LoadedModel& loaded, const RunResult& result) {
  const std::vector<TensorSpec>& outputs = loaded.config->outputs.all();
  for (size_t i = 0; i < outputs.size(); ++i) {
    const absl::Status status = CheckOutput(outputs[i], result.outputs[outputs[i].position].second);
    ABSL_RETURN_IF_ERROR(
        loaded.config->locations.WithLocation(absl::StrCat("output.", i, ".dims"), status));
  }
  return absl::OkStatus();
}

// A configuration may override sizes that the model's file only hints at. If the model then fails,
// the error points to that setting.
absl::Status CheckOverriddenHints(const LoadedModel& loaded, const absl::Status& failure) {
  if (!absl::IsInvalidArgument(failure)) return absl::OkStatus();
  const std::vector<TensorSpec>& inputs = loaded.config->inputs.all();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& value = loaded.model->graph().values[loaded.model->FindSource(inputs[i].name)];
    if (!inputs[i].configured || !value.declared) continue;
    const auto agree = [](int64_t size, int64_t hint) {
      return size < 0 || hint < 0 || size == hint;
    };
    if (value.declared->rank() == 0 ||
        std::ranges::equal(inputs[i].shape_in_model().value_or(Shape()), value.declared->shape,
                           agree)) {
      continue;
    }
    return loaded.config->locations.WithLocation(
        absl::StrCat("input.", i, ".dims"), WithContext(failure, "input " + Quote(value.name)));
  }
  return absl::OkStatus();
}

absl::StatusOr<RunResult> WarmUpPlans(const WarmUp& job, const NamedTensors& feeds) {
  return job.engine.WarmUpPlans(*job.loaded.model, feeds, job.loaded.defaults, job.control);
}

absl::StatusOr<size_t> RunDeclaredShapes(const WarmUp& job) {
  const std::vector<int64_t>& preferred = job.loaded.batching.preferred_batch_sizes;
  std::set<int64_t> batch_sizes(preferred.begin(), preferred.end());
  batch_sizes.insert(1);
  size_t warmed = 0;
  for (const int64_t rows : batch_sizes) {
    const std::optional<InputTypes> inputs = DeclaredInputTypes(*job.loaded.config, rows);
    if (!inputs || warmed == job.engine.config().warm_shapes) break;
    const absl::StatusOr<NamedTensors> zeros = ZeroFeeds(*inputs, job.allocator);
    const absl::StatusOr<RunResult> result = zeros.ok() ? WarmUpPlans(job, *zeros) : zeros.status();
    ABSL_RETURN_IF_ERROR(job.control.cancellation.Check());
    if (!result.ok()) {
      ABSL_RETURN_IF_ERROR(CheckOverriddenHints(job.loaded, result.status()));
      // Zeros are not valid input for every model.
      spdlog::warn("model {} is not warmed on the shapes that it declares: {}",
                   Quote(job.loaded.name), result.status().message());
      break;
    }
    ABSL_RETURN_IF_ERROR(CheckOutputs(job.loaded, *result));
    ++warmed;
  }
  return warmed;
}

// The file holds one row.
absl::Status FillFromFile(const fs::path& path, int64_t rows, const Tensor& tensor) {
  const size_t row_bytes = tensor.type().bytes() / rows;
  std::error_code error;
  if (fs::file_size(path, error) < row_bytes || error ||
      !std::ifstream(path, std::ios::binary)
           .read(tensor.as<char>(), static_cast<std::streamsize>(row_bytes))) {
    return InvalidArgument("cannot read ", row_bytes, " bytes from ", Quote(path.string()));
  }
  for (size_t at = row_bytes; at < tensor.type().bytes(); at += row_bytes) {
    std::copy_n(tensor.data(), row_bytes, tensor.data() + at);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> SampleInput(const WarmUp& job, const TensorSpec& spec,
                                   const inference::ModelWarmup::Input& input, int64_t rows,
                                   const fs::path& folder) {
  TensorType given{.shape = Shape(input.dims().begin(), input.dims().end())};
  ABSL_ASSIGN_OR_RETURN(given.dtype, FromConfigType(input.data_type()));
  if (job.loaded.config->settings.max_batch_size() > 0)
    given.shape.insert(given.shape.begin(), rows);
  ABSL_ASSIGN_OR_RETURN(const TensorType type, TypeForModel(spec, std::move(given)));
  ABSL_ASSIGN_OR_RETURN(const NamedTensors zeros, ZeroFeeds({{spec.name, type}}, job.allocator));
  if (input.has_input_data_file()) {
    ABSL_ASSIGN_OR_RETURN(
        const fs::path path,
        PathInside(folder / "warmup", input.input_data_file(), "input_data_file"));
    ABSL_RETURN_IF_ERROR(FillFromFile(path, rows, zeros[0].second));
  }
  return zeros[0].second;
}

absl::Status RunSample(const WarmUp& job, const inference::ModelWarmup& sample,
                       const fs::path& folder) {
  const ModelConfig& config = *job.loaded.config;
  const bool has_rows = config.settings.max_batch_size() > 0 && !config.sequence;
  const int64_t rows = has_rows ? std::max<int64_t>(sample.batch_size(), 1) : 1;
  NamedTensors feeds;
  for (const auto& [name, input] : sample.inputs()) {
    ABSL_ASSIGN_OR_RETURN(const TensorSpec* const spec, config.inputs.Find(name));
    const absl::StatusOr<Tensor> tensor = SampleInput(job, *spec, input, rows, folder);
    if (!tensor.ok()) return WithContext(tensor.status(), "input " + Quote(name));
    feeds.emplace_back(name, *tensor);
  }
  if (config.sequence) {
    ABSL_ASSIGN_OR_RETURN(NamedTensors supplied,
                          config.sequence->ControlsAt({.start = true, .id = 1}, job.allocator));
    std::ranges::copy(config.sequence->initial(), std::back_inserter(supplied));
    for (const auto& feed : supplied) {
      if (!sample.inputs().contains(feed.first)) feeds.push_back(feed);
    }
  }
  ABSL_ASSIGN_OR_RETURN(const RunResult result, WarmUpPlans(job, feeds));
  return CheckOutputs(job.loaded, result);
}

}  // namespace

absl::StatusOr<NamedTensors> ZeroFeeds(const InputTypes& inputs, HostAllocator& allocator) {
  NamedTensors feeds;
  for (const auto& [name, type] : inputs) {
    ABSL_ASSIGN_OR_RETURN(const Tensor zeros,
                          Tensor::Allocate(type, allocator, "zeros for " + Quote(name)));
    std::fill_n(zeros.data(), type.bytes(), std::byte{0});
    feeds.emplace_back(name, zeros);
  }
  return feeds;
}

absl::StatusOr<size_t> WarmUp::Run(const std::string& predecessor, const fs::path& folder) const {
  ABSL_ASSIGN_OR_RETURN(size_t shapes, engine.WarmStart(*loaded.model, control, predecessor));
  const inference::ModelConfig& settings = loaded.config->settings;
  // Shapes from real traffic are a better guide than those in the model's file.
  const bool has_own_shapes = shapes > 0 && predecessor.empty();
  const bool configured = settings.input_size() + settings.output_size() > 0;
  if (settings.model_warmup().empty() && (configured || !has_own_shapes)) {
    ABSL_ASSIGN_OR_RETURN(const size_t declared, RunDeclaredShapes(*this));
    shapes += declared;
  }
  for (const inference::ModelWarmup& sample : settings.model_warmup()) {
    ABSL_RETURN_IF_ERROR(
        WithContext(RunSample(*this, sample, folder), "model_warmup " + Quote(sample.name())));
    ++shapes;
  }
  return shapes;
}

}  // namespace opserve
