// A graph has no output shapes until its input shapes are known. So several input shapes are tried,
// and an output size that differs between them is reported as free.

#include "server/models/output_types.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <utility>

#include "absl/strings/match.h"
#include "server/models/model_config.h"
#include "server/models/warm_up.h"

namespace opserve {
namespace {

using Types = std::vector<TensorType>;

// The value to try for a free size, by axis.
using Sizes = std::array<int64_t, kMaxRank>;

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
        Sizes sizes;
        sizes.fill(size);
        sizes[0] = first;
        ABSL_ASSIGN_OR_RETURN(std::optional<Types> types, Try(sizes));
        if (!types) continue;
        if (!HasShapeRules()) return types;
        ABSL_RETURN_IF_ERROR(Vary(sizes, *types));
        return types;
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

  absl::Status Vary(const Sizes& base, Types& types) {
    std::vector<Sizes> variations = {base};
    for (int64_t& size : variations[0]) size *= 2;
    for (size_t axis = 0; axis < kMaxRank; ++axis) {
      for (const int64_t size : {int64_t{1}, base[axis] * 4}) {
        variations.emplace_back(base)[axis] = size;
      }
    }
    for (const Sizes& sizes : variations) {
      ABSL_ASSIGN_OR_RETURN(const std::optional<Types> other, Try(sizes));
      if (other) Merge(*other, types);
    }
    return absl::OkStatus();
  }

  // Nothing if the model refuses these sizes, or if they have been tried.
  absl::StatusOr<std::optional<Types>> Try(const Sizes& sizes) {
    InputTypes inputs = patterns_;
    for (auto& [name, type] : inputs) {
      for (size_t axis = 0; axis < std::min(type.shape.size(), kMaxRank); ++axis) {
        if (type.shape[axis] < 0) type.shape[axis] = sizes[axis];
      }
      if (!Validate(type).ok()) return std::nullopt;
    }
    if (std::ranges::count(tried_, inputs) > 0) return std::nullopt;
    tried_.push_back(inputs);
    absl::StatusOr<Types> types = HasShapeRules() ? ApplyShapeRules(inputs) : RunOnZeros(inputs);
    if (types.ok()) return *std::move(types);
    ABSL_RETURN_IF_ERROR(control_.cancellation.Check());
    // A full queue says nothing about the model, but a tensor that is too large does.
    if (absl::StrContains(types.status().message(), "--max-queue")) {
      return types.status();
    }
    return std::nullopt;
  }

  absl::StatusOr<Types> ApplyShapeRules(const InputTypes& inputs) const {
    const Graph& graph = model_.graph();
    const Segment& segment = model_.segments().front();
    const auto source = [&](ValueId id) -> absl::StatusOr<TypedValue> {
      const Value& value = graph.values[id];
      if (value.constant) return TypedValue{value.constant.type(), value.constant};
      const auto found = inputs.find(value.name);
      if (found == inputs.end()) return InvalidArgument(Quote(value.name), " has no type");
      return TypedValue{found->second};
    };
    std::vector<TypedValue> values;
    for (const Segment::Input& input : segment.inputs) {
      ABSL_ASSIGN_OR_RETURN(values.emplace_back(), source(input.id));
    }
    absl::flat_hash_map<ValueId, TensorType> computed;
    const auto bind = [&](const CompileContext& context) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(const TypedGraph typed, Optimize(model_, segment, values, context));
      for (size_t i = 0; i < segment.outputs.size(); ++i) {
        computed[segment.outputs[i]] = typed.values[typed.outputs[i]].type;
      }
      return absl::OkStatus();
    };
    // With `reference`, the compiler infers shapes but rewrites nothing.
    ABSL_RETURN_IF_ERROR(engine_.RunOnWorker({.reference = true}, control_, bind));
    Types types;
    for (const ValueId id : graph.outputs) {
      if (!computed.contains(id)) {
        ABSL_ASSIGN_OR_RETURN(const TypedValue value, source(id));
        computed[id] = value.type;
      }
      types.push_back(computed[id]);
    }
    return types;
  }

  // Where shapes depend on data, only dtypes and ranks can be known.
  absl::StatusOr<Types> RunOnZeros(const InputTypes& inputs) const {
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
    return types;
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
