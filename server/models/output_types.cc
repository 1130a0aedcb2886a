// The shape rules run on symbolic sizes, and an output size that depends on one is reported as
// free. They need an example of each symbol that the model accepts, so a few likely ones are
// offered.

#include "server/models/output_types.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/match.h"
#include "core/compiler/compiler.h"
#include "server/models/model_config.h"
#include "server/models/warm_up.h"

namespace opserve {
namespace {

using Types = std::vector<TensorType>;

// The example for a free size, by axis.
using Examples = std::array<int64_t, kMaxRank>;

// Typical image sizes and sequence lengths come first, then typical channel counts.
constexpr std::array<int64_t, 6> kLikelySizes = {32, 48, 64, 224, 3, 1};

void Merge(const Types& other, Types& types) {
  for (size_t i = 0; i < types.size(); ++i) {
    Shape& shape = types[i].shape;
    const bool same_rank = shape.size() == other[i].shape.size();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!same_rank || shape[axis] != other[i].shape[axis]) shape[axis] = -1;
    }
  }
}

class OutputTypeProbe {
 public:
  OutputTypeProbe(const LoadedModel& loaded, Engine& engine, HostAllocator& allocator,
                  RunControl& control)
      : loaded_(loaded),
        model_(*loaded.model),
        engine_(engine),
        allocator_(allocator),
        control_(control) {}

  // Nothing if no likely shape suits the model.
  absl::StatusOr<std::optional<Types>> Infer() {
    for (const TensorSpec& input : loaded_.config->inputs.all()) {
      if (model_.graph().values[model_.FindSource(input.name)].constant) continue;
      if (input.dtype && input.shape) {
        patterns_[input.name] = {*input.dtype, input.model_shape.value_or(*input.shape)};
      } else if (!input.optional) {
        return std::nullopt;
      }
    }
    for (const int64_t size : kLikelySizes) {
      for (const int64_t first : {int64_t{2}, int64_t{1}, size}) {
        Examples sizes;
        sizes.fill(size);
        sizes[0] = first;
        ABSL_ASSIGN_OR_RETURN(std::optional<OutputTypes> outputs, Try(sizes));
        if (!outputs) continue;
        if (outputs->pinned) {
          ABSL_RETURN_IF_ERROR(FreePinnedSizes(sizes, outputs->types));
        }
        return std::move(outputs->types);
      }
    }
    return std::nullopt;
  }

 private:
  // Whether the outputs' shapes follow from those of the inputs alone.
  bool HasShapeRules() const {
    if (model_.segments().size() != 1) return false;
    const Segment& segment = model_.segments().front();
    const Graph& graph = model_.graph();
    return !graph.nodes[segment.begin].schema->eager() &&
           std::ranges::none_of(segment.inputs, [&](const Segment::Input& input) {
             return input.by_value && !graph.values[input.id].constant;
           });
  }

  // A size that the example has pinned is free after all if the model also takes another value.
  absl::Status FreePinnedSizes(const Examples& base, Types& types) {
    std::vector<Examples> variations = {base};
    for (int64_t& size : variations[0]) size *= 2;
    for (size_t axis = 0; axis < kMaxRank; ++axis) variations.emplace_back(base)[axis] *= 4;
    for (const Examples& sizes : variations) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<OutputTypes> other, Try(sizes));
      if (other) Merge(other->types, types);
    }
    return absl::OkStatus();
  }

  // Nothing if the model refuses these sizes, or if they have been tried.
  absl::StatusOr<std::optional<OutputTypes>> Try(const Examples& sizes) {
    InputTypes inputs = patterns_;
    for (auto& [name, type] : inputs) {
      for (size_t axis = 0; axis < std::min(type.shape.size(), kMaxRank); ++axis) {
        if (type.shape[axis] < 0) type.shape[axis] = sizes[axis];
      }
      if (!Validate(type).ok()) return std::nullopt;
    }
    if (std::ranges::count(tried_, inputs) > 0) return std::nullopt;
    tried_.push_back(inputs);
    absl::StatusOr<OutputTypes> types =
        HasShapeRules() ? ApplyShapeRules(inputs) : RunOnZeros(inputs);
    if (types.ok()) return *std::move(types);
    ABSL_RETURN_IF_ERROR(control_.cancellation.Check());
    // A full queue says nothing about the model, but a tensor that is too large does.
    if (absl::StrContains(types.status().message(), "--max-queue")) {
      return types.status();
    }
    return std::nullopt;
  }

  absl::StatusOr<OutputTypes> ApplyShapeRules(const InputTypes& examples) const {
    const Graph& graph = model_.graph();
    const Segment& segment = model_.segments().front();
    const auto pattern_of = [&](ValueId id) -> absl::StatusOr<TensorType> {
      const Value& value = graph.values[id];
      if (value.constant) return value.constant.type();
      const auto found = patterns_.find(value.name);
      if (found == patterns_.end()) return InvalidArgument(Quote(value.name), " has no type");
      return found->second;
    };
    std::vector<SegmentInput> inputs;
    FreeSizes free;
    for (const Segment::Input& input : segment.inputs) {
      const Value& value = graph.values[input.id];
      if (value.constant) {
        inputs.push_back({SegmentInput::Kind::kConstant, value.constant});
        continue;
      }
      ABSL_ASSIGN_OR_RETURN(const TensorType pattern, pattern_of(input.id));
      for (const int64_t size : pattern.shape) free.push_back(size < 0);
      inputs.push_back({SegmentInput::Kind::kFeed, Tensor(examples.at(value.name), nullptr)});
    }
    OutputTypes computed;
    const auto infer = [&](const CompileContext& context) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(computed, InferOutputTypes(model_, segment, inputs, free, context));
      return absl::OkStatus();
    };
    ABSL_RETURN_IF_ERROR(engine_.RunOnWorker({.reference = true}, control_, infer));
    OutputTypes outputs{.pinned = computed.pinned};
    for (const ValueId id : graph.outputs) {
      const auto found = std::ranges::find(segment.outputs, id);
      ABSL_ASSIGN_OR_RETURN(outputs.types.emplace_back(),
                            found == segment.outputs.end()
                                ? pattern_of(id)
                                : computed.types[found - segment.outputs.begin()]);
    }
    return outputs;
  }

  // Where shapes depend on data, only dtypes and ranks can be known.
  absl::StatusOr<OutputTypes> RunOnZeros(const InputTypes& inputs) const {
    ABSL_ASSIGN_OR_RETURN(const NamedTensors feeds, ZeroFeeds(inputs, allocator_));
    RunOptions options = loaded_.defaults;
    options.untuned = true;
    RunControl bounded{Cancellation(deadline_)};
    bounded.poll = [&] {
      control_.poll();
      if (!control_.cancellation.Check().ok()) bounded.cancellation.Cancel();
    };
    ABSL_ASSIGN_OR_RETURN(const RunResult result, engine_.Run(model_, feeds, options, bounded));
    Types types;
    for (const auto& [name, tensor] : result.outputs) {
      types.push_back(tensor.type().WithShape(Shape(tensor.type().rank(), -1)));
    }
    return OutputTypes{types, false};
  }

  const LoadedModel& loaded_;
  const Model& model_;
  Engine& engine_;
  HostAllocator& allocator_;
  RunControl& control_;
  // Zeros may keep a model's loop from ending.
  const Cancellation::Clock::time_point deadline_ =
      Cancellation::Clock::now() + std::chrono::seconds(20);
  InputTypes patterns_;
  std::vector<InputTypes> tried_;
};

}  // namespace

absl::StatusOr<std::vector<TensorSpec>> DescribeOutputs(const LoadedModel& loaded, Engine& engine,
                                                        HostAllocator& allocator,
                                                        RunControl& control) {
  const ModelConfig& config = *loaded.config;
  if (const std::scoped_lock lock(config.mutex); !config.described_outputs.empty()) {
    return config.described_outputs;
  }
  std::vector<TensorSpec> outputs = config.outputs.all();
  if (std::ranges::all_of(outputs,
                          [](const TensorSpec& spec) { return spec.dtype && spec.shape; })) {
    return outputs;
  }
  ABSL_ASSIGN_OR_RETURN(const std::optional<Types> types,
                        OutputTypeProbe(loaded, engine, allocator, control).Infer());
  for (TensorSpec& output : outputs) {
    if (!types) break;
    const TensorType& type = (*types)[output.position];
    if (!output.dtype) output.dtype = type.dtype;
    if (!output.shape) output.shape = type.shape;
  }
  const std::scoped_lock lock(config.mutex);
  return config.described_outputs = outputs;
}

}  // namespace opserve
