// Ops that read a tensor between its cells: ONNX's resize, and grid sampling.

#include "core/ops/sampling.h"

#include <numeric>
#include <utility>

#include "core/ops/layers.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/window_nd.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

constexpr std::string_view kCrop = "tf_crop_and_resize";
constexpr std::string_view kFractionalCorners = "fractional_align_corners";
// As in ONNX Runtime, a position this near to a half counts as a tie, to allow for the rounding of
// the division.
constexpr float kTieWidth = 1e-6F;

// How one axis is resized.
struct AxisResize {
  Dim input = 1;
  Dim output = 1;
  double scale = 0;  // 0 where the sizes alone give it.
  double start = 0;
  double end = 1;

  bool changes() const {
    return (scale != 0 && scale != 1) || start != 0 || end != 1 || output != input;
  }
};

absl::StatusOr<Ints> ResolveAxes(Ints axes, int64_t rank) {
  if (axes.empty()) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::vector<bool> seen(rank);
  for (int64_t& axis : axes) {
    ABSL_ASSIGN_OR_RETURN(axis, ResolveAxis("axes", axis, rank));
    if (seen[axis]) return InvalidArgument("attribute 'axes' names axis ", axis, " twice");
    seen[axis] = true;
  }
  return axes;
}

void KeepAspectRatio(const Ints& axes, bool not_larger, std::vector<AxisResize>& resizes) {
  float scale = not_larger ? HUGE_VALF : 0;
  for (const int64_t axis : axes) {
    const float own = static_cast<float>(resizes[axis].output.Pin()) /
                      static_cast<float>(resizes[axis].input.Pin());
    scale = not_larger ? std::min(scale, own) : std::max(scale, own);
  }
  for (const int64_t axis : axes) {
    AxisResize& resize = resizes[axis];
    resize.scale = scale;
    resize.output = std::llround(std::min(scale * static_cast<float>(resize.input.Pin()),
                                          static_cast<float>(2 * kMaxElements)));
  }
}

absl::StatusOr<std::vector<AxisResize>> ReadAxisResizes(const Attributes& attrs,
                                                        const Dims& shape) {
  ABSL_ASSIGN_OR_RETURN(const Ints axes, ResolveAxes(attrs.IntList("axes"), std::ssize(shape)));
  const Floats& scales = attrs.FloatList("scales");
  const Dims sizes = attrs.SizeList("sizes");
  const Floats& roi = attrs.FloatList("roi");
  const bool crops = attrs.String("coordinate_transformation_mode") == kCrop;
  const size_t count = axes.size();
  ABSL_RETURN_IF_ERROR(ExpectLength(attrs, "sizes", count));
  if (scales.size() != count && (!scales.empty() || sizes.empty())) {
    return InvalidArgument("attribute 'scales' must hold ", count, " values, not ", scales.size(),
                           ", unless 'sizes' replaces it");
  }
  if (crops && roi.size() != 2 * count) {
    return InvalidArgument("attribute 'roi' must hold ", 2 * count, " values, not ", roi.size());
  }
  const std::string& policy = attrs.String("keep_aspect_ratio_policy");
  const bool keeps_ratio = policy != "stretch" && scales.empty();
  std::vector<AxisResize> resizes;
  for (const Dim size : shape) resizes.push_back({.input = size, .output = size});
  for (size_t i = 0; i < count; ++i) {
    AxisResize& resize = resizes[axes[i]];
    if (!scales.empty()) resize.scale = scales[i];
    resize.output = sizes.empty() ? ScaledSize(resize.input, resize.scale) : sizes[i];
    if (crops) {
      resize.start = roi[i];
      resize.end = roi[count + i];
    }
    if (resize.input == 0 && (resize.output > 0 || keeps_ratio)) {
      return InvalidArgument("input X is empty along axis ", axes[i], ", which cannot be resized");
    }
  }
  if (keeps_ratio) KeepAspectRatio(axes, policy == "not_larger", resizes);
  if (attrs.Bool("antialias") && attrs.String("mode") != "nearest") {
    // As in ONNX Runtime and Pillow, an axis that keeps its size is not filtered.
    for (AxisResize& resize : resizes) {
      if (resize.output == resize.input) resize.scale = 0;
    }
  }
  return resizes;
}

// Leaves the sizes, scales and region of two image axes in the attributes.
void WriteAxisResizes(const AxisResize& down, const AxisResize& across, Attributes& attrs) {
  const auto scale_of = [](const AxisResize& axis) { return axis.scale == 0 ? 1 : axis.scale; };
  const bool scaled = down.scale != 0 || across.scale != 0;
  attrs.Set("axes", Ints{2, 3});
  attrs.SetSizeList("sizes", {down.output, across.output});
  attrs.Set("scales", scaled ? Floats{scale_of(down), scale_of(across)} : Floats());
  attrs.Set("roi", Floats{down.start, across.start, down.end, across.end});
  attrs.Set("keep_aspect_ratio_policy", "stretch");
}

// How many cells an output reads along an axis, where antialiasing widens the filter.
Dim WidenedTaps(const AxisResize& axis) {
  if (!axis.changes()) return 1;
  const Dim taps =
      axis.scale != 0 ? static_cast<int64_t>(4 / axis.scale) : 4 * axis.input / axis.output;
  return Min(Max(taps, 4), 8 * axis.input);
}

// As in ONNX Runtime, integers are truncated, but rounded after antialiasing.
ValueId InterpolateIntegers(OpContext& op) {
  ValueId y = op.Emit("resize", {Cast(op, op.Input("X"), DType::kFloat64)}, op.attrs());
  const DType dtype = op.Type("X").dtype;
  // Without this nudge, a rounding error could truncate a whole number to the one below it.
  y = op.Emit("scale", {y}, {{"scale", 1 + 1e-12}});
  if (op.attrs().Bool("antialias")) y = op.Emit("round", {y});
  const double values = std::exp2(8 * SizeOf(dtype));
  const double least = IsUnsigned(dtype) ? 0 : -values / 2;
  return Cast(op, op.Emit("clip", {y}, {{"min", least}, {"max", least + values - 1}}), dtype);
}

// ONNX Runtime and PyTorch copy a tensor whose scales change none of its sizes.
bool IsCopy(const Attributes& attrs, const std::vector<AxisResize>& axes) {
  const bool only_steps = !attrs.FloatList("scales").empty() && !attrs.SizeList("sizes").empty();
  return !only_steps && std::ranges::all_of(axes, [](const AxisResize& axis) {
    return axis.output == axis.input && axis.start == 0 && axis.end == 1;
  });
}

bool IsPowerOfTwo(float value) {
  int exponent = 0;
  return std::frexp(value, &exponent) == 0.5F;
}

// Kernels resize the last two axes of an image; anything else is made of such steps.
absl::Status InferResizeNd(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "X", 1));
  const SymbolicType x = op.Type("X");
  Attributes& attrs = op.attrs();
  const bool blends_integers = !IsFloat(x.dtype) && attrs.String("mode") != "nearest";
  if (blends_integers && (x.dtype == DType::kBool || x.dtype == DType::kInt64)) {
    return Unimplemented("attribute 'mode' is ", Quote(attrs.String("mode")), ", but ",
                         Name(x.dtype), " can only be resized to the nearest cell");
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<AxisResize> axes, ReadAxisResizes(attrs, x.shape));
  Dims result;
  for (const AxisResize& axis : axes) result.push_back(axis.output);
  const bool image = x.rank() == 4 && !axes[0].changes();
  ValueId y = op.Input("X");
  if (!WithinElementLimit(result)) {
    op.AddOutput(x.WithShape(result));  // The check of every result's size refuses it.
  } else if (Product(result) == 0) {
    op.Replace(op.Constant(x.WithShape(result), {0}));
  } else if (IsCopy(attrs, axes)) {
    op.Replace(y);
  } else if (blends_integers) {
    op.Replace(InterpolateIntegers(op));
  } else if (image && !axes[1].changes() && (axes[2].changes() || axes[3].changes())) {
    if (attrs.Bool("antialias") && attrs.String("mode") != "nearest") {
      ABSL_RETURN_IF_ERROR(
          CheckWork({kCellWork, WidenedTaps(axes[2]), WidenedTaps(axes[3])}, result));
    }
    WriteAxisResizes(axes[2], axes[3], attrs);
    op.AddOutput({x.dtype, result, x.layout});
  } else if (image && !axes[3].changes() && axes[1].changes()) {
    WriteAxisResizes(axes[1], axes[2], attrs);
    y = op.Emit("resize", {Transposed(op, y, {0, 3, 1, 2})}, attrs);
    op.Replace(Transposed(op, y, {0, 2, 3, 1}));
  } else {
    Dims shape = x.shape;
    for (int64_t i = 0; i < x.rank() && op.status().ok(); ++i) {
      if (!axes[i].changes()) continue;
      const Dim inner = ProductAfter(shape, i);
      WriteAxisResizes(axes[i], {.input = inner, .output = inner}, attrs);
      y = op.Emit("resize", {op.Reshape(y, {1, ProductBefore(shape, i), shape[i], inner})}, attrs);
      shape[i] = axes[i].output;
    }
    op.Replace(op.Reshape(y, result));
  }
  return absl::OkStatus();
}

absl::Status InferGridSampler(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRankAtLeast(op, "X", 3));
  for (const char* slot : {"X", "Grid"}) ABSL_RETURN_IF_ERROR(ExpectFloat(op, slot));
  const SymbolicType x = op.Type("X");
  if (x.rank() > 5) return Unimplemented("input X has more than 3 spatial dimensions");
  const Dims grid = op.Type("Grid").shape;
  if (std::ssize(grid) != x.rank() || grid[0] != x.shape[0] || grid.back() != x.rank() - 2) {
    return InvalidArgument("input Grid must have ", x.rank(), " dimensions, the first ", x.shape[0],
                           " and the last ", x.rank() - 2, ", not the shape ", ToString(grid));
  }
  if (ProductAfter(x.shape, 1) == 0) {
    return InvalidArgument("input X has an empty image of ", ToString(SpatialDims(x.shape)));
  }
  op.AddOutput(x.WithShape(BatchOf(x.shape[0], x.shape[1], {grid.begin() + 1, grid.end() - 1})));
  return absl::OkStatus();
}

// The centres of `size` cells on a scale from -1 to 1.
ValueId CellCentres(OpContext& op, int64_t size) {
  const auto number = [&](double value) { return op.Constant({DType::kFloat64}, {value}); };
  const auto count = static_cast<double>(size);
  const bool aligned = op.attrs().Bool("align_corners");
  const double step = 2 / std::max(aligned ? count - 1 : count, 1.0);
  return op.Emit("scale", {op.Emit("range", {number(0), number(count), number(1)})},
                 {{"scale", step}, {"bias", aligned ? -1 : step / 2 - 1}});
}

absl::Status InferAffineGrid(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Theta"));
  const Ints size = op.attrs().IntList("size");
  const int64_t rank = std::ssize(size) - 2;
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Theta", {size[0], rank, rank + 1}));
  const auto column = [&](int64_t index) {
    Dims shape(rank + 2, 1);
    shape.front() = size[0];
    shape.back() = rank;
    const Attributes bounds = {
        {"axes", Ints{2}}, {"starts", Ints{index}}, {"ends", Ints{index + 1}}};
    return op.Reshape(op.Emit("slice", {op.Input("Theta")}, bounds), shape);
  };
  ValueId grid = column(rank);
  for (int64_t axis = 0; axis < rank; ++axis) {
    Dims shape(rank + 2, 1);
    shape[1 + axis] = size[2 + axis];
    const ValueId centres = Cast(op, CellCentres(op, size[2 + axis]), op.Type("Theta").dtype);
    // A point's coordinates run from the last axis to the first.
    const ValueId term =
        op.Emit("elementwise_mul", {op.Reshape(centres, shape), column(rank - 1 - axis)});
    grid = op.Emit("elementwise_add", {grid, term});
  }
  op.Replace(grid);
  return absl::OkStatus();
}

}  // namespace

double CubicWeight(double distance, double a) {
  if (distance >= 2 || distance == 1) return 0;
  const double square = distance * distance;
  if (distance < 1) return (a + 2) * square * distance - (a + 3) * square + 1;
  return a * (square * distance - 5 * square + 8 * distance - 4);
}

AxisSampler::AxisSampler(const Problem& problem, size_t dimension)
    : input_(problem.input().shape[2 + dimension]),
      cubic_a_(problem.attrs.Float("cubic_coeff_a")),
      excludes_outside_(problem.attrs.Bool("exclude_outside")) {
  const Attributes& attrs = problem.attrs;
  const Floats& scales = attrs.FloatList("scales");
  const Floats& roi = attrs.FloatList("roi");
  const AxisResize resize{input_, problem.output().shape[2 + dimension],
                          scales.empty() ? 0 : scales[dimension], roi[dimension],
                          roi[2 + dimension]};
  if (!resize.changes()) {
    mapping_ = Mapping::kUnchanged;
    return;
  }
  const auto input = static_cast<float>(input_);
  const auto output = static_cast<float>(resize.output.Pin());
  scale_ = scales.empty() ? output / input : static_cast<float>(resize.scale);
  // The output's length before it was made a whole number.
  const float length = input * scale_;
  const std::string& mode = attrs.String("mode");
  if (mode != "nearest") filter_ = mode == "linear" ? Filter::kLinear : Filter::kCubic;
  if (attrs.Bool("antialias")) sharpness_ = std::clamp<double>(scale_, 0.5 / input, 1);

  const std::string& mapping = attrs.String("coordinate_transformation_mode");
  if (mapping == "align_corners" || mapping == kFractionalCorners || mapping == kCrop) {
    mapping_ = mapping == kCrop ? Mapping::kCrop : Mapping::kCorners;
    const auto start = static_cast<float>(resize.start);
    const auto end = static_cast<float>(resize.end);
    origin_ = start * (input - 1);
    if (output > 1) {
      const bool fractional = mapping == kFractionalCorners && scale_ < 1 && !IsPowerOfTwo(scale_);
      span_ = end - start;
      steps_ = (fractional ? length : output) - 1;
    } else if (mapping == kCrop) {
      origin_ = (start + end) / 2 * (input - 1);
    }
  } else if (mapping == "half_pixel_symmetric") {
    mapping_ = Mapping::kSymmetric;
    origin_ = input / 2 * (1 - output / length);
  } else if (mapping == "tf_half_pixel_for_nn") {
    shift_ = 0.5F;
  } else if (mapping == "paddle_half_pixel" && output == 1) {
    origin_ = -0.5F;
  } else if (mapping != "asymmetric" && (mapping != "pytorch_half_pixel" || output > 1)) {
    shift_ = 0.5F;
    origin_ = -0.5F;
  }

  const std::string& rounding = attrs.String("nearest_mode");
  if (rounding == "round_prefer_floor") rounding_ = Rounding::kHalfDown;
  if (rounding == "round_prefer_ceil") rounding_ = Rounding::kHalfUp;
  if (rounding == "ceil" || (rounding == "ceil_if_shrinking" && scale_ < 1)) {
    rounding_ = Rounding::kUp;
  }
}

float AxisSampler::SourceOf(int64_t position) const {
  const auto target = static_cast<float>(position);
  float source = 0;
  if (mapping_ == Mapping::kScaled) {
    source = (target + shift_) / scale_ + origin_;
  } else if (mapping_ == Mapping::kSymmetric) {
    source = static_cast<float>(origin_ + (target + 0.5) / scale_ - 0.5);
  } else {
    source = target * span_ * static_cast<float>(input_ - 1) / steps_ + origin_;
  }
  // Far outside the input every tap reads the edge, so the position can be clamped. This also
  // removes NaN.
  const auto far = static_cast<float>(8 * input_);
  return source > -far ? std::min(source, far) : -far;
}

bool AxisSampler::Outside(int64_t position) const {
  if (mapping_ != Mapping::kCrop) return false;
  const float source = SourceOf(position);
  return source < 0 || source > static_cast<float>(input_ - 1);
}

bool AxisSampler::has_two_taps() const {
  return mapping_ != Mapping::kCrop &&
         (filter_ == Filter::kNearest || (filter_ == Filter::kLinear && sharpness_ == 1));
}

ResizeParams::Tap AxisSampler::TapOf(int64_t position) const {
  if (mapping_ == Mapping::kUnchanged) return {position, position, 0};
  const float source = std::max(SourceOf(position), 0.0F);
  const auto low = static_cast<int64_t>(source);
  if (low >= input_ - 1) return {input_ - 1, input_ - 1, 0};
  const float weight = source - static_cast<float>(low);
  if (filter_ != Filter::kNearest) return {low, weight == 0 ? low : low + 1, weight};
  const bool up = (rounding_ == Rounding::kHalfDown && weight - 0.5F > kTieWidth) ||
                  (rounding_ == Rounding::kHalfUp && weight - 0.5F >= -kTieWidth) ||
                  (rounding_ == Rounding::kUp && weight > 0);
  return up ? ResizeParams::Tap{low + 1, low + 1, 0} : ResizeParams::Tap{low, low, 0};
}

absl::Status RegisterSamplingOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("resize")
          .Doc("Resizes any axes of a tensor, as in ONNX.")
          .Input("X", "Any tensor; not of bool or int64 unless `mode` is nearest.")
          .Output("Out", "The resized tensor.")
          .Attr(IntsAttr("axes", "The axes to resize; all if empty.").Default(Ints()))
          .Attr(FloatsAttr("scales", "A factor for each axis.")
                    .Default(Floats())
                    .AtLeast(1e-12)
                    .AtMost(1 << 16))
          .Attr(SizesAttr("sizes", "A size for each axis. `scales` then only sets the step.", 0))
          .Attr(FloatsAttr("roi", "For tf_crop_and_resize: the starts, then the ends, in [0, 1].")
                    .Default(Floats()))
          .Attr(StringAttr("mode", "How to interpolate.")
                    .Default("nearest")
                    .OneOf({"nearest", "linear", "cubic"}))
          .Attr(StringAttr("coordinate_transformation_mode",
                           "How a position in the output maps to one in X. Where a scale below 1 "
                           "is no power of two, fractional_align_corners aligns X's end with size "
                           "* scale, unrounded.")
                    .Default("half_pixel")
                    .OneOf({"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                            "paddle_half_pixel", "align_corners", "asymmetric",
                            "tf_half_pixel_for_nn", std::string(kCrop),
                            std::string(kFractionalCorners)}))
          .Attr(StringAttr("nearest_mode", "How a position rounds to a cell.")
                    .Default("round_prefer_floor")
                    .OneOf({"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                            "ceil_if_shrinking"}))
          .Attr(StringAttr("keep_aspect_ratio_policy",
                           "Unless stretch, `sizes` are bounds for one common scale.")
                    .Default("stretch")
                    .OneOf({"stretch", "not_larger", "not_smaller"}))
          .Attr(FloatAttr("cubic_coeff_a", "The cubic filter's parameter.").Default(-0.75))
          .Attr(FloatAttr("extrapolation_value", "For a crop outside X.").Default(0.0))
          .Attr(BoolAttr("exclude_outside", "Cells outside X have no weight.").Default(false))
          .Attr(BoolAttr("antialias", "Widen the filter when shrinking.").Default(false))
          .Properties(kHalfSafe)
          .Infer(InferResizeNd),
      OpSchema("grid_sampler")
          .Doc("Samples images or volumes at given points.")
          .Input("X", "[batch, channels, 1 to 3 spatial dimensions].")
          .Input("Grid", "[batch, output dimensions..., coordinates]: x, y, z, each in [-1, 1].")
          .Output("Output", "[batch, channels, output dimensions...].")
          .Attr(StringAttr("mode", "How to interpolate, at any rank.")
                    .Default("bilinear")
                    .OneOf({"bilinear", "nearest", "bicubic"}))
          .Attr(StringAttr("padding_mode", "What lies outside X.")
                    .Default("zeros")
                    .OneOf({"zeros", "border", "reflection"}))
          .Attr(BoolAttr("align_corners", "-1 and 1 are the centres of the corner cells.")
                    .Default(true))
          .Infer(InferGridSampler),
      OpSchema("affine_grid_nd")
          .Doc("A Grid for grid_sampler: each cell's centre under an affine map, as in ONNX.")
          .Input("Theta", "[batch, 2, 3] for images, or [batch, 3, 4] for volumes.")
          .Output("Out", "[batch, spatial dimensions..., coordinates].")
          .Attr(IntsAttr("size", "[batch, channels, spatial dimensions...].")
                    .Length({4, 5})
                    .AtLeast(0)
                    .AtMost(kMaxElements))
          .Attr(BoolAttr("align_corners", "-1 and 1 are the centres of the corner cells.")
                    .Default(false))
          .Infer(InferAffineGrid),
  });
}

}  // namespace opserve
