#include "core/ops/conv_block.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/base/no_destructor.h"
#include "core/graph/op_context.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/window.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;
using NamedKind = std::pair<std::string_view, Kind>;

constexpr std::string_view kNoActivation = "none";
constexpr auto kActivations = std::to_array<NamedKind>({
    {"clip", Kind::kClip},
    {"gelu", Kind::kGelu},
    {"hard_swish", Kind::kHardSwish},
    {"leaky_relu", Kind::kLeakyRelu},
    {"relu", Kind::kRelu},
    {"swish", Kind::kSwish},
});

Attributes AttrsOfPart(const Attributes& block, size_t part) {
  const auto slice = [&](std::string_view name, size_t length) {
    const auto first = block.IntList(name).begin() + part * length;
    return Ints(first, first + length);
  };
  return {{"strides", slice("strides", 2)},
          {"paddings", slice("paddings", 4)},
          {"dilations", Ints{1, 1}},
          {"groups", block.IntList("groups")[part]}};
}

// Checks a part, and returns the shape of its output.
absl::StatusOr<Dims> OutputOfPart(const Attributes& attrs, const Dims& image, const Shape& filter,
                                  const Shape& bias) {
  const int64_t groups = attrs.Int("groups");
  if (filter.size() != 4 || Product(filter) == 0 || filter[0] % groups != 0 ||
      filter[1] * groups != image[1] || bias != Shape{filter[0]}) {
    return InvalidArgument("a filter of ", ToString(filter), " with a bias of ", ToString(bias),
                           " does not suit ", image[1], " channels in ", groups, " groups");
  }
  const SymbolicWindow window = ReadWindow(attrs, image, {filter[2], filter[3]});
  ABSL_RETURN_IF_ERROR(CheckKernelFits(window));
  Dims shape = {image[0], filter[0]};
  for (const SymbolicAxis& axis : window) {
    shape.push_back((axis.padded() - axis.extent()) / axis.stride + 1);
  }
  return shape;
}

const Strings& ActivationsOf(const Attributes& attrs) {
  return std::get<Strings>(*attrs.Find("activations"));
}

absl::Status CheckLists(const Attributes& attrs, size_t parts) {
  const std::array<std::tuple<const char*, size_t, size_t>, 5> lists = {{
      {"strides", attrs.IntList("strides").size(), 2 * parts},
      {"paddings", attrs.IntList("paddings").size(), 4 * parts},
      {"groups", attrs.IntList("groups").size(), parts},
      {"activations", ActivationsOf(attrs).size(), parts - 1},
      {"parameters", attrs.FloatList("parameters").size(), 2 * (parts - 1)},
  }};
  for (const auto& [name, length, expected] : lists) {
    if (length == expected) continue;
    return InvalidArgument("attribute ", Quote(name), " has ", length, " values, but ", parts,
                           " convolutions need ", expected);
  }
  for (const std::string& name : ActivationsOf(attrs)) {
    if (name != kNoActivation && std::ranges::count(kActivations, name, &NamedKind::first) == 0) {
      return InvalidArgument("attribute 'activations' holds the unknown ", Quote(name));
    }
  }
  return absl::OkStatus();
}

absl::Status InferConvBlock(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Input"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Input", 4));
  const std::vector<ValueId>& weights = op.Inputs("Weights");
  if (weights.size() != 4 && weights.size() != 6) {
    return InvalidArgument("input Weights must have 4 or 6 tensors, not ", weights.size());
  }
  ABSL_RETURN_IF_ERROR(CheckLists(op.attrs(), weights.size() / 2));
  SymbolicType image = op.Type("Input");
  for (size_t i = 0; i < weights.size(); i += 2) {
    const TensorType filter = op.Type(weights[i]).Pin();
    const TensorType bias = op.Type(weights[i + 1]).Pin();
    if (filter.dtype != image.dtype || bias.dtype != image.dtype) {
      return InvalidArgument("input Weights must be ", Name(image.dtype), ", as Input is");
    }
    ABSL_ASSIGN_OR_RETURN(image.shape, OutputOfPart(AttrsOfPart(op.attrs(), i / 2), image.shape,
                                                    filter.shape, bias.shape));
    ABSL_RETURN_IF_ERROR(Validate(image));
    ABSL_RETURN_IF_ERROR(CheckWork({ProductAfter(filter.shape, 0)}, image.shape));
  }
  op.AddOutput(std::move(image));
  return absl::OkStatus();
}

double ConvBlockFlops(const Problem& block) {
  double flops = 0;
  for (const Problem& part : PartsOfConvBlock(block)) {
    flops += 2.0 * ProductAfter(part.input(1).shape, 0) * part.output().elements();
  }
  return flops;
}

ValueRange FiltersAndBiases(const Problem& /*block*/, const Shape& input) {
  return input.size() == 4 ? ValueRange::Weights(ProductAfter(input, 0)) : ValueRange::Symmetric(1);
}

}  // namespace

OpSchema ConvBlockSchema() {
  return OpSchema("conv_block")
      .Doc(
          "Two or three convolutions in a row. Planning joins those round a depthwise one into "
          "this op where that is faster.")
      .Input("Input", "A batch of images, [N, C, H, W].")
      .Input("Weights", "Each convolution's filter, then its bias.", kDuplicable)
      .Output("Output", "The last convolution's.")
      .Attr(IntsAttr("strides", "Two for each.").GreaterThan(0).AtMost(kMaxWindowSetting))
      .Attr(IntsAttr("paddings", "Four for each.").AtLeast(0).AtMost(kMaxWindowSetting))
      .Attr(IntsAttr("groups", "One for each.").GreaterThan(0).AtMost(kMaxWindowSetting))
      .Attr(AttrSpec("activations", AttrType::kStrings,
                     "After each but the last: none, clip, gelu, hard_swish, leaky_relu, relu or "
                     "swish."))
      .Attr(FloatsAttr("parameters",
                       "Two for each activation: clip's bounds, the slope and offset of "
                       "hard_swish's gate, or leaky_relu's slope."))
      .Flops(ConvBlockFlops)
      .TestFloats({"Weights"}, FiltersAndBiases)
      .Tunable("conv_forward")
      .Infer(InferConvBlock);
}

std::vector<Problem> PartsOfConvBlock(const Problem& block) {
  static const absl::NoDestructor<OpSchema> conv("conv2d");
  const Strings& activations = ActivationsOf(block.attrs);
  const Floats& parameters = block.attrs.FloatList("parameters");
  std::vector<Problem> parts;
  TensorType image = block.input();
  for (size_t i = 0; i <= activations.size(); ++i) {
    const bool last = i == activations.size();
    Problem& part = parts.emplace_back(conv.get(), AttrsOfPart(block.attrs, i));
    const auto first = block.inputs.begin() + 2 * i + 1;
    part.inputs = {{"Input", image}};
    part.inputs.insert(part.inputs.end(), first, last ? block.inputs.end() : first + 2);
    part.inputs[1].slot = "Filter";
    part.inputs[2].slot = "Bias";
    // The check can fail only for a problem whose sizes come from an imported cache entry.
    image.shape = OutputOfPart(part.attrs, image.shape, part.input(1).shape, part.input(2).shape)
                      .value_or(image.shape)
                      .Pin();
    part.outputs = {image};
    if (last) {
      part.epilogue = block.epilogue;
      for (Pointwise& step : part.epilogue) step.operand -= step.binary() ? 2 * i : 0;
    } else if (activations[i] != kNoActivation) {
      const Kind kind = std::ranges::find(kActivations, activations[i], &NamedKind::first)->second;
      part.epilogue = {{kind, parameters[2 * i], parameters[2 * i + 1]}};
    }
  }
  return parts;
}

bool FitsConvBlock(const Problem& conv, bool last) {
  const Epilogue& steps = conv.epilogue;
  return conv.schema->name() == "conv2d" && conv.Find("Bias") == 2 && !conv.HasEmptyOperand() &&
         conv.attrs.IntList("dilations") == Ints{1, 1} &&
         (last || steps.empty() ||
          (steps.size() == 1 &&
           std::ranges::count(kActivations, steps[0].kind, &NamedKind::second) > 0));
}

Problem JoinConvBlock(std::span<const Problem* const> parts, const OpSchema& schema) {
  const Problem& last = *parts.back();
  Problem block{&schema, {}, {parts.front()->inputs[0]}, last.outputs, last.epilogue};
  Ints strides;
  Ints paddings;
  Ints groups;
  Strings activations;
  Floats parameters;
  for (const Problem* const part : parts) {
    for (const size_t input : {1, 2}) {
      block.inputs.push_back(part->inputs[input]);
      block.inputs.back().slot = schema.inputs()[1].name;
    }
    std::ranges::copy(part->attrs.IntList("strides"), std::back_inserter(strides));
    std::ranges::copy(part->attrs.IntList("paddings"), std::back_inserter(paddings));
    groups.push_back(part->attrs.Int("groups"));
    if (part == &last) break;
    const Pointwise step = part->epilogue.empty() ? Pointwise() : part->epilogue[0];
    const auto named = std::ranges::find(kActivations, step.kind, &NamedKind::second);
    activations.emplace_back(named == kActivations.end() ? kNoActivation : named->first);
    parameters.insert(parameters.end(), {step.alpha, step.beta});
  }
  block.inputs.insert(block.inputs.end(), last.inputs.begin() + 3, last.inputs.end());
  for (Pointwise& step : block.epilogue) step.operand += step.binary() ? 2 * (parts.size() - 1) : 0;
  block.attrs = {{"strides", strides},
                 {"paddings", paddings},
                 {"groups", groups},
                 {"activations", activations},
                 {"parameters", parameters}};
  return block;
}

}  // namespace opserve
