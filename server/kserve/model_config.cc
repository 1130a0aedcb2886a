#include "server/kserve/model_config.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "server/kserve/config_file.h"
#include "server/kserve/datatypes.h"

namespace opserve::kserve {
namespace {

using Dims = google::protobuf::RepeatedField<int64_t>;

Port InputOf(const Value& value, bool optional, bool batched) {
  Port port{.name = value.name, .optional = optional};
  if (const std::optional<TensorType> type =
          value.constant ? value.constant.type() : value.declared) {
    port.dtype = type->dtype;
    port.shape = type->shape;
    if (batched && type->rank() > 0) port.shape->front() = -1;
  }
  return port;
}

// Adds those that are not there yet.
void AddGraphInputs(const Model& model, bool batched, Ports& inputs) {
  const absl::flat_hash_set<ValueId> required(model.required_inputs().begin(),
                                              model.required_inputs().end());
  for (const ValueId id : model.graph().inputs) {
    inputs.Add(InputOf(model.graph().values[id], !required.contains(id), batched));
  }
}

Ports GraphOutputs(const Graph& graph) {
  Ports outputs("output");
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

// `Setting` is a ModelInput or a ModelOutput.
template <typename Setting>
absl::Status Apply(const Setting& setting, bool batched, Port& port) {
  if (setting.data_type() != inference::TYPE_INVALID) {
    ABSL_ASSIGN_OR_RETURN(const DType dtype, FromConfigType(setting.data_type()));
    if (port.dtype && *port.dtype != dtype) {
      return InvalidArgument("data_type is TYPE_", Datatype(dtype), ", but the model takes TYPE_",
                             Datatype(*port.dtype));
    }
    port.dtype = dtype;
  }
  if (setting.dims().empty()) {
    return setting.has_reshape() ? InvalidArgument("reshape needs dims") : absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(const Shape shape, PatternOf(setting.dims(), batched, "dims"));
  port.shape = shape;
  port.configured = true;
  if (!setting.has_reshape()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const Shape inner,
                        PatternOf(setting.reshape().shape(), batched, "reshape"));
  if (FixedRuns(shape) != FixedRuns(inner)) {
    return InvalidArgument("dims ", ToString(shape), " and reshape ", ToString(inner),
                           " do not hold the same elements");
  }
  port.model_shape = inner;
  return absl::OkStatus();
}

absl::StatusOr<Port> ConfigureInput(const inference::ModelInput& setting, const Model& model,
                                    const Ports& of_graph, bool batched) {
  const ValueId id = model.FindSource(setting.name());
  if (id == kNoValue) return of_graph.Find(setting.name()).status();
  const Value& value = model.graph().values[id];
  Port port = InputOf(value, setting.optional(), batched);
  ABSL_RETURN_IF_ERROR(Apply(setting, batched, port));
  if (!port.shape || !value.declared) return port;
  const Shape& declared = value.declared->shape;
  const Shape fed = port.model_shape.value_or(*port.shape);
  // A file gives no dimensions both for a scalar and where it does not know the rank.
  if (declared.empty()) {
    if (fed == Shape{1}) port.model_shape = Shape();
  } else if (fed.size() != declared.size()) {
    return InvalidArgument("it would have shape ", ToString(fed),
                           batched ? " with its batch axis" : " with max_batch_size 0",
                           ", but the model takes ", ToString(declared));
  }
  return port;
}

absl::StatusOr<Port> ConfigureOutput(const inference::ModelOutput& setting, const Ports& of_graph,
                                     bool batched, const std::filesystem::path& folder) {
  ABSL_ASSIGN_OR_RETURN(const Port* const found, of_graph.Find(setting.name()));
  Port port = *found;
  ABSL_RETURN_IF_ERROR(Apply(setting, batched, port));
  if (setting.label_filename().empty()) return port;
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path,
                        PathInside(folder, setting.label_filename(), "label_filename"));
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    port.labels.emplace_back(absl::StripTrailingAsciiWhitespace(line));
  }
  return port;
}

absl::Status AddOnce(std::string_view role, const std::string& name, absl::StatusOr<Port> port,
                     Ports& ports) {
  if (!port.ok()) return WithContext(port.status(), absl::StrCat(role, " ", Quote(name)));
  if (ports.Has(name)) return InvalidArgument(role, " ", Quote(name), " is listed twice");
  ports.Add(*std::move(port));
  return absl::OkStatus();
}

absl::Status CheckBatchAxis(const Model& model, int max_batch_size) {
  if (max_batch_size < 0) return InvalidArgument("max_batch_size ", max_batch_size, " is negative");
  for (const ValueId id : model.required_inputs()) {
    const Value& input = model.graph().values[id];
    if (max_batch_size > 1 && input.declared && input.declared->rank() > 0 &&
        input.declared->shape[0] >= 0) {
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

void Attach(std::shared_ptr<const ModelConfig> config, LoadedModel& loaded) {
  loaded.observer = config->statistics;
  loaded.config = std::move(config);
}

}  // namespace

void Equip(LoadedModel& loaded) {
  const auto config = std::make_shared<ModelConfig>();
  const BatchingOptions& batching = loaded.batching;
  if (batching.enabled()) {
    config->settings.set_max_batch_size(
        static_cast<int32_t>(std::min<int64_t>(batching.max_batch_size, INT32_MAX)));
    inference::ModelDynamicBatching& dynamic = *config->settings.mutable_dynamic_batching();
    dynamic.set_max_queue_delay_microseconds(std::llround(batching.max_delay_seconds * 1e6));
    dynamic.mutable_default_queue_policy()->set_max_queue_size(batching.max_queue_size);
    dynamic.mutable_preferred_batch_size()->Add(batching.preferred_batch_sizes.begin(),
                                                batching.preferred_batch_sizes.end());
  }
  AddGraphInputs(*loaded.model, batching.enabled(), config->inputs);
  config->outputs = GraphOutputs(loaded.model->graph());
  Attach(config, loaded);
}

absl::Status Configure(const inference::ModelConfig& settings, const std::filesystem::path& folder,
                       LoadedModel& loaded) {
  const Model& model = *loaded.model;
  const bool batched = settings.max_batch_size() > 0;
  ABSL_RETURN_IF_ERROR(CheckBatchAxis(model, settings.max_batch_size()));
  const auto config = std::make_shared<ModelConfig>();
  config->settings = settings;

  Ports inputs("input");
  AddGraphInputs(model, batched, inputs);
  for (const inference::ModelInput& input : settings.input()) {
    ABSL_RETURN_IF_ERROR(AddOnce("input", input.name(),
                                 ConfigureInput(input, model, inputs, batched), config->inputs));
  }
  AddGraphInputs(model, batched, config->inputs);

  const Ports outputs = GraphOutputs(model.graph());
  for (const inference::ModelOutput& output : settings.output()) {
    ABSL_RETURN_IF_ERROR(AddOnce("output", output.name(),
                                 ConfigureOutput(output, outputs, batched, folder),
                                 config->outputs));
  }
  if (settings.output().empty()) config->outputs = outputs;

  loaded.batching = BatchingOf(settings);
  ABSL_RETURN_IF_ERROR(WithContext(Validate(loaded.batching), "dynamic_batching"));
  if (OnlyOnCpu(settings)) loaded.defaults.device = "cpu";
  Attach(config, loaded);
  return absl::OkStatus();
}

}  // namespace opserve::kserve
