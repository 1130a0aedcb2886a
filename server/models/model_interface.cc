#include "server/models/model_interface.h"

#include "core/base/suggest.h"
#include "server/models/model_config.h"

namespace opserve {
namespace {

// A weight's name gets the same error as an unknown one, so that errors do not reveal the weights.
absl::Status NotAnInput(const std::string& name, const TensorSpecs& inputs) {
  Strings known;
  for (const TensorSpec& input : inputs.all()) known.push_back(input.name);
  return InvalidArgument("feed ", Quote(name), " is not an input of the model",
                         Suggest(name, known));
}

absl::Status CheckType(const TensorSpec& input, const TensorType& fed) {
  if (input.dtype && *input.dtype != fed.dtype) {
    return InvalidArgument(
        "feed ", Quote(input.name), " is ", ToString(fed), ", but the model takes ",
        ToString(TensorType{*input.dtype, input.shape_in_model().value_or(fed.shape)}));
  }
  if (!input.configured || !input.shape) return absl::OkStatus();
  const Shape wanted = input.model_shape.value_or(*input.shape);
  // A configuration writes a scalar as [1].
  const bool scalar = wanted.empty() && fed.shape == Shape{1};
  if (scalar || MatchesShape(fed.shape, wanted)) return absl::OkStatus();
  return InvalidArgument("feed ", Quote(input.name), " has shape ", ToString(fed.shape),
                         ", but the model's configuration says ", ToString(wanted));
}

}  // namespace

absl::Status CheckFeeds(const LoadedModel& loaded, const NamedTensors& feeds) {
  if (loaded.config == nullptr) return absl::OkStatus();
  const ModelConfig& config = *loaded.config;
  const std::vector<ValueId>& required = loaded.model->required_inputs();
  // For a model that a client loaded, max_batch_size limits batches, but not a single request.
  BatchSizeCheck batch_size(loaded.version ? config.settings.max_batch_size() : 0);
  for (const auto& [given, tensor] : feeds) {
    const bool implied = given.empty() && required.size() == 1;
    const std::string& name = implied ? loaded.model->graph().values[required[0]].name : given;
    if (!config.inputs.Has(name)) return NotAnInput(name, config.inputs);
    ABSL_ASSIGN_OR_RETURN(const TensorSpec* const input, config.inputs.Find(name));
    ABSL_RETURN_IF_ERROR(CheckType(*input, tensor.type()));
    if (const absl::Status status = batch_size.Check(tensor.type().shape); !status.ok()) {
      return WithContext(status, "feed " + Quote(name));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckFetch(const LoadedModel& loaded, const Strings& fetch) {
  for (const std::string& name : fetch) {
    if (DeclaresOutput(loaded, name)) continue;
    Strings known;
    for (const TensorSpec& output : loaded.config->outputs.all()) known.push_back(output.name);
    return InvalidArgument(Quote(name), " is not an output of the model", Suggest(name, known));
  }
  return absl::OkStatus();
}

bool DeclaresOutput(const LoadedModel& loaded, std::string_view name) {
  return loaded.config == nullptr || loaded.config->outputs.Has(name);
}

}  // namespace opserve
