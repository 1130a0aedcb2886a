#include "server/models/model_config.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/compiler/continuity.h"
#include "core/runtime/precision_names.h"
#include "server/models/config/datatypes.h"

namespace opserve {
namespace {

using Dims = google::protobuf::RepeatedField<int64_t>;

// One entry of a configuration's inputs or outputs, as errors name it.
struct Entry {
  absl::Status WithLocation(std::string_view key, const absl::Status& status) const {
    return locations.WithLocation(absl::StrCat(role, ".", index, ".", key),
                                  WithContext(status, absl::StrCat(role, " ", Quote(name))));
  }

  const SettingLocations& locations;
  std::string_view role;
  int index;
  std::string_view name;
};

TensorSpec InputOf(const Value& value, bool optional, bool batched) {
  TensorSpec spec{.name = value.name, .optional = optional};
  if (const std::optional<TensorType> type =
          value.constant ? value.constant.type() : value.declared) {
    spec.dtype = type->dtype;
    spec.shape = type->shape;
    if (batched && type->rank() > 0) spec.shape->front() = -1;
  }
  return spec;
}

// Adds the inputs that `inputs` does not have yet.
void AddGraphInputs(const Model& model, bool batched, TensorSpecs& inputs) {
  const absl::flat_hash_set<ValueId> required(model.required_inputs().begin(),
                                              model.required_inputs().end());
  for (const ValueId id : model.graph().inputs) {
    inputs.Add(InputOf(model.graph().values[id], !required.contains(id), batched));
  }
}

TensorSpecs GraphOutputs(const Graph& graph) {
  TensorSpecs outputs("output");
  for (size_t position = 0; position < graph.outputs.size(); ++position) {
    outputs.Add({.name = graph.values[graph.outputs[position]].name, .position = position});
  }
  return outputs;
}

absl::StatusOr<Shape> PatternOf(const Dims& dims, bool batched, std::string_view setting) {
  Shape pattern(dims.begin(), dims.end());
  TensorType smallest{.shape = pattern};
  std::ranges::replace(smallest.shape, -1, 1);
  if (batched) smallest.shape.push_back(1);
  if (!Validate(smallest).ok()) {
    return InvalidArgument(setting, " ", ToString(pattern),
                           " must be sizes or -1, and within a tensor's limits");
  }
  if (batched) pattern.insert(pattern.begin(), -1);
  return pattern;
}

// The products of the sizes before, between and after the free ones.
Shape FixedRuns(const Shape& pattern) {
  Shape runs = {1};
  for (const int64_t size : pattern) {
    if (size < 0) {
      runs.push_back(1);
    } else {
      runs.back() *= size;
    }
  }
  return runs;
}

absl::Status ApplyDataType(inference::DataType given, TensorSpec& spec) {
  if (given == inference::TYPE_INVALID) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const DType dtype, FromConfigType(given));
  if (spec.dtype && *spec.dtype != dtype) {
    return InvalidArgument("data_type is TYPE_", Datatype(dtype), ", but the model takes TYPE_",
                           Datatype(*spec.dtype));
  }
  spec.dtype = dtype;
  return absl::OkStatus();
}

// `Setting` is a ModelInput or a ModelOutput.
template <typename Setting>
absl::Status ApplyDims(const Setting& setting, bool batched, TensorSpec& spec) {
  if (setting.dims().empty()) {
    return setting.has_reshape() ? InvalidArgument("reshape needs dims") : absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Shape shape, PatternOf(setting.dims(), batched, "dims"));
  spec.shape = shape;
  spec.configured = true;
  if (!setting.has_reshape()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Shape inner,
                        PatternOf(setting.reshape().shape(), batched, "reshape"));
  if (FixedRuns(shape) != FixedRuns(inner)) {
    return InvalidArgument("dims ", ToString(shape), " and reshape ", ToString(inner),
                           " do not hold the same elements");
  }
  spec.model_shape = inner;
  return absl::OkStatus();
}

// Fixes the free size at `axis` of the model's shape, and the matching free size of the shape that
// clients see.
void FixSize(size_t axis, int64_t size, Shape& shape, std::optional<Shape>& model_shape) {
  if (!model_shape) {
    shape[axis] = size;
    return;
  }
  auto free = std::ranges::find(shape, -1);
  for (size_t before = 0; before < axis; ++before) {
    if ((*model_shape)[before] < 0) free = std::find(free + 1, shape.end(), -1);
  }
  *free = (*model_shape)[axis] = size;
}

// Refuses sizes that contradict the model's file, and fills in the free sizes that the file fixes.
absl::Status FitToModel(const Model& model, ValueId id, bool batched, TensorSpec& spec) {
  const Value& value = model.graph().values[id];
  if (!spec.shape || !value.declared) return absl::OkStatus();
  const Shape& declared = value.declared->shape;
  const Shape fed = spec.model_shape.value_or(*spec.shape);
  // A file gives no dimensions both for a scalar and where it does not know the rank.
  if (declared.empty()) {
    if (fed == Shape{1}) spec.model_shape = Shape();
    return absl::OkStatus();
  }
  const auto refuse = [&] {
    return InvalidArgument("it would have shape ", ToString(fed),
                           batched ? " with its batch axis" : " with max_batch_size 0",
                           ", but the model takes ", ToString(declared));
  };
  if (fed.size() != declared.size()) return refuse();
  if (model.RequiredShape(id) == nullptr) return absl::OkStatus();
  for (size_t axis = batched ? 1 : 0; axis < fed.size(); ++axis) {
    if (declared[axis] < 0 || fed[axis] == declared[axis]) continue;
    if (fed[axis] >= 0) return refuse();
    FixSize(axis, declared[axis], *spec.shape, spec.model_shape);
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorSpec> ConfigureInput(const inference::ModelInput& setting, const Entry& entry,
                                          const Model& model, const TensorSpecs& of_graph,
                                          bool batched) {
  const ValueId id = model.FindSource(setting.name());
  if (id == kNoValue) return entry.WithLocation("name", of_graph.Find(setting.name()).status());
  TensorSpec spec = InputOf(model.graph().values[id], setting.optional(), batched);
  ABSL_RETURN_IF_ERROR(entry.WithLocation("data_type", ApplyDataType(setting.data_type(), spec)));
  ABSL_RETURN_IF_ERROR(entry.WithLocation("dims", ApplyDims(setting, batched, spec)));
  ABSL_RETURN_IF_ERROR(entry.WithLocation("dims", FitToModel(model, id, batched, spec)));
  return spec;
}

absl::Status ReadLabels(const std::filesystem::path& folder, const std::string& name,
                        TensorSpec& spec) {
  if (name.empty()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path,
                        PathInside(folder, name, "label_filename"));
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadTextFile(path));
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    spec.labels.emplace_back(absl::StripTrailingAsciiWhitespace(line));
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorSpec> ConfigureOutput(const inference::ModelOutput& setting,
                                           const Entry& entry, const TensorSpecs& of_graph,
                                           bool batched, const std::filesystem::path& folder) {
  const absl::StatusOr<const TensorSpec*> found = of_graph.Find(setting.name());
  if (!found.ok()) return entry.WithLocation("name", found.status());
  TensorSpec spec = **found;
  ABSL_RETURN_IF_ERROR(entry.WithLocation("data_type", ApplyDataType(setting.data_type(), spec)));
  ABSL_RETURN_IF_ERROR(entry.WithLocation("dims", ApplyDims(setting, batched, spec)));
  ABSL_RETURN_IF_ERROR(
      entry.WithLocation("label_filename", ReadLabels(folder, setting.label_filename(), spec)));
  return spec;
}

absl::Status AddOnce(const Entry& entry, absl::StatusOr<TensorSpec> spec, TensorSpecs& specs) {
  ABSL_RETURN_IF_ERROR(spec.status());
  if (specs.Has(entry.name))
    return entry.WithLocation("name", InvalidArgument("it is listed twice"));
  specs.Add(*std::move(spec));
  return absl::OkStatus();
}

absl::Status CheckBatchAxis(const Model& model, bool strict_shapes, int max_batch_size) {
  if (max_batch_size < 0) return InvalidArgument("max_batch_size ", max_batch_size, " is negative");
  if (!strict_shapes) return absl::OkStatus();
  for (const ValueId id : model.required_inputs()) {
    const Value& input = model.graph().values[id];
    if (!input.declared || input.declared->rank() == 0) continue;
    const int64_t rows = input.declared->shape[0];
    const bool refuses_one_row = model.RequiredShape(id) != nullptr && rows > 1;
    if (rows >= 0 && max_batch_size > (refuses_one_row ? 0 : 1)) {
      return InvalidArgument("max_batch_size is ", max_batch_size, ", but the model's input ",
                             Quote(input.name), " has shape ", ToString(input.declared->shape),
                             ", whose first size is fixed");
    }
  }
  return absl::OkStatus();
}

BatchingOptions BatchingOf(const inference::ModelConfig& settings) {
  if (!settings.has_dynamic_batching() || settings.max_batch_size() == 0) return {};
  const inference::ModelDynamicBatching& dynamic = settings.dynamic_batching();
  return {.max_batch_size = settings.max_batch_size(),
          .max_delay_seconds = static_cast<double>(dynamic.max_queue_delay_microseconds()) / 1e6,
          .max_queue_size = dynamic.default_queue_policy().max_queue_size(),
          .preferred_batch_sizes = {dynamic.preferred_batch_size().begin(),
                                    dynamic.preferred_batch_size().end()}};
}

bool OnlyOnCpu(const inference::ModelConfig& settings) {
  return settings.instance_group_size() > 0 &&
         std::ranges::all_of(settings.instance_group(), [](const auto& group) {
           return group.kind() == inference::ModelInstanceGroup::KIND_CPU;
         });
}

void SetConfig(std::shared_ptr<const ModelConfig> config, LoadedModel& loaded) {
  loaded.observer = config->statistics;
  loaded.config = std::move(config);
}

}  // namespace

void AttachDefaultConfig(LoadedModel& loaded) {
  const auto config = std::make_shared<ModelConfig>();
  const BatchingOptions& batching = loaded.batching;
  const bool batched = batching.enabled() && !loaded.model->HasFixedRows();
  if (batched) {
    config->settings.set_max_batch_size(
        static_cast<int32_t>(std::min<int64_t>(batching.max_batch_size, INT32_MAX)));
    inference::ModelDynamicBatching& dynamic = *config->settings.mutable_dynamic_batching();
    dynamic.set_max_queue_delay_microseconds(std::llround(batching.max_delay_seconds * 1e6));
    dynamic.mutable_default_queue_policy()->set_max_queue_size(batching.max_queue_size);
    dynamic.mutable_preferred_batch_size()->Add(batching.preferred_batch_sizes.begin(),
                                                batching.preferred_batch_sizes.end());
  }
  AddGraphInputs(*loaded.model, batched, config->inputs);
  config->outputs = GraphOutputs(loaded.model->graph());
  SetConfig(config, loaded);
}

absl::Status AttachConfig(const ConfigFile& file, const std::filesystem::path& folder,
                          HostAllocator& allocator, LoadedModel& loaded) {
  const inference::ModelConfig& settings = file.settings;
  const SettingLocations& locations = file.locations;
  const Model& model = *loaded.model;
  const bool batched = settings.max_batch_size() > 0;
  ABSL_RETURN_IF_ERROR(locations.WithLocation(
      "max_batch_size", CheckBatchAxis(model, file.strict_shapes, settings.max_batch_size())));
  const auto config = std::make_shared<ModelConfig>();
  config->settings = settings;
  config->locations = locations;
  if (settings.has_sequence_batching()) {
    ABSL_ASSIGN_OR_RETURN(config->sequence, SequenceConfig::Read(file, model, folder, allocator));
  }
  const SequenceConfig sequence = config->sequence.value_or(SequenceConfig());

  TensorSpecs inputs("input");
  AddGraphInputs(model, batched, inputs);
  for (int i = 0; i < settings.input_size(); ++i) {
    const Entry entry{locations, "input", i, settings.input(i).name()};
    if (sequence.Supplies(settings.input(i).name())) {
      return entry.WithLocation("name", InvalidArgument("sequence_batching supplies it too"));
    }
    ABSL_RETURN_IF_ERROR(AddOnce(
        entry, ConfigureInput(settings.input(i), entry, model, inputs, batched), config->inputs));
  }
  for (TensorSpec input : inputs.all()) {
    input.implicit = sequence.Supplies(input.name);
    config->inputs.Add(std::move(input));
  }

  const TensorSpecs outputs = GraphOutputs(model.graph());
  for (int i = 0; i < settings.output_size(); ++i) {
    const Entry entry{locations, "output", i, settings.output(i).name()};
    ABSL_RETURN_IF_ERROR(
        AddOnce(entry, ConfigureOutput(settings.output(i), entry, outputs, batched, folder),
                config->outputs));
  }
  for (TensorSpec output : outputs.all()) {
    output.implicit = sequence.FeedsBack(output.name);
    if (settings.output().empty()) config->outputs.Add(std::move(output));
  }

  const auto has_free_rows = [&](ValueId id) {
    const std::optional<TensorType>& declared = model.graph().values[id].declared;
    return declared && declared->rank() > 0 && declared->shape[0] < 0;
  };
  config->has_implied_rows = settings.ByteSizeLong() == 0 && !model.required_inputs().empty() &&
                             std::ranges::all_of(model.required_inputs(), has_free_rows);
  loaded.batching = BatchingOf(settings);
  ABSL_RETURN_IF_ERROR(locations.WithLocation(
      "dynamic_batching", WithContext(Validate(loaded.batching), "dynamic_batching")));
  ABSL_RETURN_IF_ERROR(locations.WithLocation("parameters", CheckMaxError(file.max_error)));
  if (file.max_error > 0) {
    ABSL_RETURN_IF_ERROR(
        locations.WithLocation("parameters", CheckOutputsAreContinuous(model.graph())));
  }
  loaded.defaults.max_error = file.max_error;
  if (OnlyOnCpu(settings)) loaded.defaults.device = "cpu";
  SetConfig(config, loaded);
  return absl::OkStatus();
}

}  // namespace opserve
