#include "core/backends/cuda/providers/conv_lowering.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "core/backends/cuda/providers/native_kernels.h"
#include "core/base/numbers.h"
#include "core/ops/conv.h"

namespace opserve::cuda {
namespace {

using Kind = Pointwise::Kind;

DnnTensor TensorOf(Shape dims, Layout layout) {
  Shape strides = layout == Layout::kPlain
                      ? RowMajorStrides(dims)
                      : Shape{dims[1] * dims[2] * dims[3], 1, dims[1] * dims[3], dims[1]};
  return {std::move(dims), std::move(strides)};
}

bool FitsInt32(const Shape& dims) {
  return WithinElementLimit(dims) && Product(dims) <= std::numeric_limits<int32_t>::max();
}

bool UsesTensorCores(const Problem& problem) {
  return problem.dtype() != DType::kFloat32 || problem.math.tf32;
}

ImagePadding PaddingOf(DType dtype, const Shape& from, Layout layout, const Shape& to,
                       int64_t top = 0, int64_t left = 0) {
  const auto extent = [](const Shape& dims) {
    return ImagePadding::Extent{static_cast<uint32_t>(dims[1]), static_cast<uint32_t>(dims[2]),
                                static_cast<uint32_t>(dims[3])};
  };
  return {.element_bytes = static_cast<uint32_t>(SizeOf(dtype)),
          .batch = static_cast<uint32_t>(from[0]),
          .source = extent(from),
          .target = extent(to),
          .source_is_plain = layout == Layout::kPlain,
          .top = static_cast<int32_t>(top),
          .left = static_cast<int32_t>(left)};
}

// Returns the trailing padding to give cuDNN. Few engines support asymmetric padding, so this is as
// close to the leading padding as still gives the right number of windows.
int64_t PadAfter(const WindowAxis& axis, bool transposed) {
  const int64_t image = transposed ? axis.output : axis.input;
  const int64_t windows = transposed ? axis.input : axis.output;
  const int64_t least = (windows - 1) * axis.stride + axis.extent() - image - axis.pad_before;
  return std::clamp(axis.pad_before, least, least + axis.stride - 1);
}

// The convolution alone, on the tensors as they are.
ConvLowering Direct(const Problem& problem, const ConvParams& params, Layout layout) {
  const auto& [height, width] = params.window;
  const Layout fastest = UsesTensorCores(problem) ? Layout::kChannelsLast : Layout::kPlain;
  return {.conv = {.dtype = problem.dtype(),
                   .math = problem.math,
                   .transposed = params.transposed,
                   .x = TensorOf(problem.input(0).shape, layout),
                   .w = TensorOf(problem.input(1).shape, layout),
                   .y = TensorOf(problem.output().shape, layout),
                   .pads_before = {height.pad_before, width.pad_before},
                   .pads_after = {PadAfter(height, params.transposed),
                                  PadAfter(width, params.transposed)},
                   .strides = {height.stride, width.stride},
                   .dilations = {height.dilation, width.dilation}},
          .rest = StepsOf(problem),
          .settings = absl::StrCat("layout=", Name(layout)),
          .input_layout = layout,
          // In the plain layout tensor cores need two transpositions, and hardly ever win.
          .max_engines = layout == Layout::kPlain && UsesTensorCores(problem) ? 1U : 8U,
          .handicap = layout == fastest ? 1.0 : 2.0};
}

// Pads the input channels with zeros. Tensor cores read whole vectors of channels, and a network's
// input image has too few.
ConvLowering WithChannels(const Problem& problem, ConvLowering lowering, int64_t channels) {
  DnnConv& conv = lowering.conv;
  const auto widen = [&](DnnTensor& tensor, Layout from) {
    const Shape narrow = tensor.dims;
    tensor = TensorOf({narrow[0], channels, narrow[2], narrow[3]}, Layout::kChannelsLast);
    return PaddingOf(conv.dtype, narrow, from, tensor.dims);
  };
  // The padding copy can read the plain layout, which saves such an image a reorder.
  if (conv.x.dims[1] <= 4 && problem.input().layout == Layout::kPlain) {
    lowering.input_layout = Layout::kPlain;
  }
  lowering.pad_input = widen(conv.x, lowering.input_layout);
  lowering.pad_filter = widen(conv.w, Layout::kPlain);
  lowering.max_engines = 3;
  absl::StrAppend(&lowering.settings, ",channels=", channels);
  return lowering;
}

// Does the padding by a copy, which leaves cuDNN a convolution that all its engines take.
ConvLowering WithoutPadding(const ConvParams& params, ConvLowering lowering) {
  DnnConv& conv = lowering.conv;
  const auto& [height, width] = params.window;
  lowering.fallback_only = conv.pads_before == conv.pads_after;
  DnnTensor& image = params.transposed ? conv.y : conv.x;
  const Shape actual = image.dims;
  const auto covered = [&](const WindowAxis& axis) {
    return ((params.transposed ? axis.input : axis.output) - 1) * axis.stride + axis.extent();
  };
  constexpr Layout kLayout = Layout::kChannelsLast;
  image = TensorOf({actual[0], actual[1], covered(height), covered(width)}, kLayout);
  if (params.transposed) {
    lowering.crop_output =
        PaddingOf(conv.dtype, image.dims, kLayout, actual, -height.pad_before, -width.pad_before);
  } else {
    lowering.pad_input =
        PaddingOf(conv.dtype, actual, kLayout, image.dims, height.pad_before, width.pad_before);
  }
  conv.pads_before = conv.pads_after = {0, 0};
  lowering.max_engines = 3;
  lowering.settings += ",padding=copy";
  return lowering;
}

bool IsPerChannel(const Shape& operand, const Shape& result) {
  return operand == Shape{1, result[1], 1, 1};
}

bool CudnnHas(const Problem& problem, const Pointwise& step) {
  switch (step.kind) {
    case Kind::kAdd:
    case Kind::kMul: {
      const Shape operand = OperandShape(problem, step);
      const Shape& result = problem.output().shape;
      return problem.input(step.operand).dtype == problem.dtype() &&
             (operand == result || IsPerChannel(operand, result));
    }
    case Kind::kClip:
      return step.alpha == 0 && step.beta > 0;
    case Kind::kGelu:
    case Kind::kGeluTanh:
    case Kind::kLeakyRelu:
    case Kind::kRelu:
    case Kind::kSigmoid:
    case Kind::kSwish:
    case Kind::kTanh:
      return true;
    default:
      return false;
  }
}

// The one pattern that has precompiled engines: add a tensor, add a bias, and perhaps a ReLU.
// Returns `steps` in that order, which changes only the rounding. The tensor may be missing.
std::optional<Epilogue> AsPrecompiledPattern(const Problem& problem, Epilogue steps) {
  const auto adds_bias = [&](const Pointwise& step) {
    return step.kind == Kind::kAdd &&
           IsPerChannel(OperandShape(problem, step), problem.output().shape);
  };
  const size_t additions = steps.size() - (steps.back().kind == Kind::kRelu ? 1 : 0);
  if (additions == 1 && adds_bias(steps[0])) return steps;
  if (additions != 2) return std::nullopt;
  if (!adds_bias(steps[1])) std::swap(steps[0], steps[1]);
  if (!adds_bias(steps[1]) || steps[0].kind != Kind::kAdd ||
      OperandShape(problem, steps[0]) != problem.output().shape) {
    return std::nullopt;
  }
  return steps;
}

ConvLowering Fused(const Problem& problem, Layout layout, ConvLowering lowering,
                   const Epilogue& steps, bool needs_compiling) {
  for (const Pointwise& step : steps) {
    DnnStep& added = lowering.conv.steps.emplace_back(DnnStep{step});
    if (!step.binary()) continue;
    added.operand = TensorOf(OperandShape(problem, step), layout);
    lowering.operands.push_back(Address::Input(step.operand));
  }
  lowering.conv.needs_compiling = needs_compiling;
  lowering.rest.clear();
  lowering.settings += ",fusion=all";
  return lowering;
}

// Adds two lowerings: one with the whole epilogue in cuDNN, and one with none of it. Fusing only a
// part would not save a pass over the output.
void AddFusions(const Problem& problem, Layout layout, const ConvLowering& bare,
                std::vector<ConvLowering>& lowerings) {
  const Epilogue& steps = bare.rest;
  const bool fusable =
      !steps.empty() && !bare.crop_output &&
      std::ranges::all_of(steps, [&](const Pointwise& step) { return CudnnHas(problem, step); });
  const std::optional<Epilogue> pattern =
      fusable && !bare.conv.transposed ? AsPrecompiledPattern(problem, steps) : std::nullopt;
  ConvLowering unfused = bare;
  unfused.settings += ",fusion=none";
  const auto first = std::ssize(lowerings);
  if (pattern) {
    lowerings.push_back(Fused(problem, layout, bare, *pattern, /*needs_compiling=*/false));
    unfused.max_engines = std::min<size_t>(bare.max_engines, 3);
  } else if (fusable && layout == Layout::kChannelsLast && UsesTensorCores(problem)) {
    lowerings.push_back(Fused(problem, layout, bare, steps, /*needs_compiling=*/true));
  }
  // The engines that are made for depthwise convolutions fuse nothing, so they are the default.
  const bool depthwise = bare.conv.w.dims[1] == 1;
  // A fused clamp may turn NaN into a number. Listed second, it runs only once it has been
  // verified.
  const bool clamps = std::ranges::any_of(steps, [](const Pointwise& step) {
    return step.kind == Kind::kRelu || step.kind == Kind::kClip;
  });
  lowerings.insert(clamps || (pattern && depthwise) ? lowerings.begin() + first : lowerings.end(),
                   std::move(unfused));
}

std::vector<int64_t> WiderChannels(const Problem& problem, const ConvParams& params) {
  const auto vector = static_cast<int64_t>(16 / SizeOf(problem.dtype()));
  const int64_t channels = params.group_inputs;
  if (params.transposed || params.groups != 1 || !UsesTensorCores(problem) ||
      !problem.inputs[1].constant || channels % vector == 0) {
    return {};
  }
  if (channels < 4 && vector > 4) return {4, vector};
  return {RoundUp(channels, vector)};
}

}  // namespace

std::vector<ConvLowering> ConvLowerings(const Problem& problem, Layout layout) {
  const ConvParams params(problem);
  const ConvLowering direct = Direct(problem, params, layout);
  std::vector<ConvLowering> lowerings;
  const auto add = [&](const ConvLowering& bare) {
    const DnnConv& conv = bare.conv;
    if (std::ranges::min(conv.pads_after) >= 0 && FitsInt32(conv.x.dims) &&
        FitsInt32(conv.w.dims) && FitsInt32(conv.y.dims)) {
      AddFusions(problem, layout, bare, lowerings);
    }
  };
  if (!FitsInt32(direct.conv.x.dims) || !FitsInt32(direct.conv.y.dims)) return {};
  if (layout == Layout::kPlain) {
    add(direct);
    return lowerings;
  }
  for (const int64_t channels : WiderChannels(problem, params)) {
    add(WithChannels(problem, direct, channels));
  }
  const ConvLowering copying = WithoutPadding(params, direct);
  if (!copying.fallback_only) add(copying);
  add(direct);
  if (copying.fallback_only) add(copying);
  return lowerings;
}

}  // namespace opserve::cuda
