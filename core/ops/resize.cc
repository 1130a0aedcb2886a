#include "core/ops/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/base/numbers.h"
#include "core/ops/channels_last.h"
#include "core/ops/layers.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/window_nd.h"

namespace opserve {
namespace {

constexpr double kMaxScale = 1 << 16;

// The output's size, and the scales that set the step if there are any.
struct Target {
  Dims size;
  Floats scale;
};

absl::StatusOr<Floats> ReadScale(OpContext& op, int64_t rank) {
  if (op.Has("SizeTensor")) return Floats();
  Floats scale;
  if (op.Has("Scale")) {
    ABSL_ASSIGN_OR_RETURN(scale, op.FloatValues("Scale"));
  } else if (const auto* single = std::get_if<double>(op.attrs().Find("scale"))) {
    if (*single > 0) scale = {*single};
  } else {
    scale = op.attrs().FloatList("scale");
  }
  const AttrSpec spec =
      FloatsAttr("scale", "").Length({0, 1, rank}).GreaterThan(0).AtMost(kMaxScale);
  ABSL_RETURN_IF_ERROR(spec.Accept(scale).status());
  return scale.size() == 1 ? Floats(rank, scale[0]) : scale;
}

absl::StatusOr<Dims> ReadSize(OpContext& op, const Dims& image, const Floats& scale) {
  if (op.Has("SizeTensor")) return op.IntValues("SizeTensor");
  if (op.Has("OutSize")) return op.IntValues("OutSize");
  Dims size = {op.attrs().Size("out_d"), op.attrs().Size("out_h"), op.attrs().Size("out_w")};
  size.erase(size.begin(), size.end() - std::ssize(image));
  for (size_t i = 0; i < scale.size(); ++i) size[i] = ScaledSize(image[i], scale[i]);
  return size;
}

// For `rank` spatial dimensions.
absl::StatusOr<Target> ReadTarget(OpContext& op, int64_t rank) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", rank + 2));
  const Dims image = SpatialDims(op.Type("X").shape);
  if (Product(image) == 0) {
    return InvalidArgument("input X has an empty image of ", absl::StrJoin(image, "x"));
  }
  ABSL_ASSIGN_OR_RETURN(const Floats scale, ReadScale(op, rank));
  ABSL_ASSIGN_OR_RETURN(const Dims size, ReadSize(op, image, scale));
  if (std::ssize(size) != rank || std::ranges::any_of(size, [](Dim side) { return side <= 0; })) {
    return InvalidArgument("the output's size must be ", rank, " positive numbers, not ",
                           ToString(size),
                           "; give SizeTensor, OutSize, 'scale', or 'out_h' and 'out_w'");
  }
  return Target{size, scale};
}

absl::Status InferResize(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const Target target, ReadTarget(op, 2));
  SymbolicType type = op.Type("X");
  op.attrs().Set("scale", target.scale);
  op.attrs().SetSize("out_h", type.shape[2] = target.size[0]);
  op.attrs().SetSize("out_w", type.shape[3] = target.size[1]);
  op.AddOutput(std::move(type));
  return absl::OkStatus();
}

// Resizes an image with the op's own alignment.
ValueId EmitResize(OpContext& op, const std::string& method, ValueId image, const Target& target) {
  return op.Emit(method + "_interp_v2", {image, op.IntConstant({DType::kInt64, {2}}, target.size)},
                 {{"scale", target.scale},
                  {"align_corners", op.attrs().Bool("align_corners")},
                  {"align_mode", op.attrs().Int("align_mode")}});
}

// The first version takes the step from the sizes, even if a scale gave them.
absl::Status InferOlderResize(OpContext& op, const std::string& method) {
  ABSL_ASSIGN_OR_RETURN(const Target target, ReadTarget(op, 2));
  op.Replace(EmitResize(op, method, op.Input("X"), {target.size, {}}));
  return absl::OkStatus();
}

// One axis after the other, each as the height of an image.
absl::Status InferNearestVolume(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const Target target, ReadTarget(op, 3));
  Dims shape = op.Type("X").shape;
  ValueId y = op.Input("X");
  for (int64_t i = 0; i < 3 && op.status().ok(); ++i) {
    const Dim inner = ProductAfter(shape, 2 + i);
    const Floats scale = target.scale.empty() ? Floats() : Floats{target.scale[i], 1};
    y = op.Reshape(y, {1, ProductBefore(shape, 2 + i), shape[2 + i], inner});
    y = EmitResize(op, "nearest", y, {{target.size[i], inner}, scale});
    shape[2 + i] = target.size[i];
  }
  op.Replace(op.Reshape(y, shape));
  return absl::OkStatus();
}

// `mapping` is the coordinate_transformation_mode where corners are not aligned.
absl::Status ReplaceWithResize(OpContext& op, int64_t rank, const std::string& mode,
                               const std::string& mapping) {
  ABSL_ASSIGN_OR_RETURN(const Target target, ReadTarget(op, rank));
  if (const DType dtype = op.Type("X").dtype; !IsFloat(dtype)) {
    return Unimplemented("input X is ", Name(dtype), ", but ", mode, " interpolation needs floats");
  }
  const bool aligned = op.attrs().Bool("align_corners");
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 2);
  op.Replace(op.Emit("resize", {op.Input("X")},
                     {{"mode", mode},
                      {"axes", axes},
                      {"sizes", target.size},
                      {"scales", aligned ? Floats() : target.scale},
                      {"coordinate_transformation_mode", aligned ? "align_corners" : mapping}}));
  return absl::OkStatus();
}

absl::Status InferBicubic(OpContext& op) {
  return ReplaceWithResize(op, 2, "cubic", "paddle_half_pixel");
}

absl::Status InferLinear(OpContext& op, int64_t rank) {
  return ReplaceWithResize(op, rank, "linear",
                           op.attrs().Int("align_mode") == 0 ? "half_pixel" : "asymmetric");
}

OpSchema Interpolation(std::string name, const std::string& method) {
  return OpSchema(std::move(name))
      .Doc("Resizes by " + method +
           " interpolation. The size comes from the first that is given of SizeTensor, OutSize, "
           "Scale, `scale`, and `out_d`, `out_h` and `out_w`.")
      .Input("X", "A batch of images.")
      .Input("OutSize", "The output's spatial size.", kOptional | kPlanTime)
      .Input("SizeTensor", "The same, one tensor per axis.", kOptional | kDuplicable | kPlanTime)
      .Input("Scale", "Replaces `scale`.", kOptional | kPlanTime)
      .Output("Out", "Images in X's format.")
      .Attr(IntAttr("out_h", "The output's height.").Default(-1))
      .Attr(IntAttr("out_w", "The output's width.").Default(-1))
      .Attr(IntAttr("out_d", "The depth of an output volume.").Default(-1))
      .Attr(StringAttr("interp_method", "Repeats the op's name.").Default(method).OneOf({method}))
      .Attr(BoolAttr("align_corners", "The corner pixels keep their values.").Default(true))
      .Attr(IntAttr("align_mode",
                    "For linear methods without align_corners: 0 samples pixel centres.")
                .Default(1)
                .AtLeast(0)
                .AtMost(1));
}

OpSchema SecondVersion(const std::string& method) {
  return Interpolation(method + "_interp_v2", method)
      .Attr(FloatsAttr("scale", "One factor, or one for each axis.").Default(Floats()));
}

OpSchema Planar(const std::string& method, ShapeRule rule) {
  return SecondVersion(method)
      .Attr(ImageFormatAttr("data_layout"))
      .Infer(InEitherFormat("X", "data_layout", std::move(rule)));
}

OpSchema Linear(const std::string& method, int64_t rank) {
  return SecondVersion(method)
      .Attr(ChannelOrderAttr("data_layout"))
      .Infer(InEitherOrder("X", "data_layout",
                           [rank](OpContext& op) { return InferLinear(op, rank); }));
}

OpSchema Nearest() {
  const ShapeRule image = InEitherFormat("X", "data_layout", InferResize);
  const ShapeRule volume = InEitherOrder("X", "data_layout", InferNearestVolume);
  return SecondVersion("nearest")
      .Attr(ImageFormatAttr("data_layout"))
      .Infer([image, volume](OpContext& op) {
        return op.Type("X").rank() == 5 ? volume(op) : image(op);
      });
}

OpSchema FirstVersion(const std::string& method) {
  return Interpolation(method + "_interp", method)
      .Attr(FloatAttr("scale", "The factor for both axes, if positive.").Default(0.0))
      .Attr(ImageFormatAttr("data_layout"))
      .Infer(InEitherFormat("X", "data_layout",
                            [method](OpContext& op) { return InferOlderResize(op, method); }));
}

}  // namespace

Dim ScaledSize(Dim size, double scale) {
  const auto factor = static_cast<float>(scale);
  // Single precision holds whole numbers up to this exactly.
  constexpr int64_t kExact = 1 << 24;
  if (factor == std::trunc(factor) && size * static_cast<int64_t>(factor) <= kExact) {
    return size * static_cast<int64_t>(factor);
  }
  const auto multiply = [factor](std::span<const int64_t> sizes) {
    return static_cast<int64_t>(static_cast<float>(std::min(sizes[0], kMaxElements)) * factor);
  };
  return Apply("times " + FormatNumber(factor), {size}, multiply).value_or(0);
}

ResizeParams::ResizeParams(const Problem& problem)
    : nearest_(problem.attrs.String("interp_method") == "nearest"),
      align_corners_(problem.attrs.Bool("align_corners")),
      half_pixel_(!align_corners_ && problem.attrs.Int("align_mode") == 0) {
  const Floats& scale = problem.attrs.FloatList("scale");
  for (size_t i = 0; i < 2; ++i) {
    input_[i] = problem.input().shape[2 + i];
    const auto input = static_cast<float>(input_[i]);
    const auto output = static_cast<float>(problem.output().shape[2 + i]);
    if (output == 1) continue;
    if (align_corners_) {
      step_[i] = (input - 1) / (output - 1);
    } else {
      step_[i] = scale.empty() ? input / output : 1 / static_cast<float>(scale[i]);
    }
  }
}

ResizeParams::Tap ResizeParams::TapOf(size_t dimension, int64_t position) const {
  const int64_t last = input_[dimension] - 1;
  const auto index_of = [last](float source) {
    return source < static_cast<float>(last) ? static_cast<int64_t>(source) : last;
  };
  const float step = step_[dimension];
  const auto target = static_cast<float>(position);
  if (nearest_) {
    const int64_t index = index_of(step * target + (align_corners_ ? 0.5F : 0.0F));
    return {index, index, 0};
  }
  const float source = half_pixel_ ? std::max(step * (target + 0.5F) - 0.5F, 0.0F) : step * target;
  const int64_t low = index_of(source);
  return low == last ? Tap{low, low, 0} : Tap{low, low + 1, source - static_cast<float>(low)};
}

absl::Status RegisterResizeOps(OpRegistry& registry) {
  return registry.AddAll({
      Nearest().Properties(kMovesData | kHalfSafe),
      Planar("bilinear", InferResize).Properties(kHalfSafe),
      Planar("bicubic", InferBicubic),
      Linear("linear", 1),
      Linear("trilinear", 3),
      FirstVersion("nearest"),
      FirstVersion("bilinear"),
  });
}

}  // namespace opserve
