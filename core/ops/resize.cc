#include "core/ops/resize.h"

#include <algorithm>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

constexpr double kMaxScale = 1 << 16;

absl::StatusOr<Floats> ReadScale(OpContext& op) {
  if (op.Has("SizeTensor")) return Floats();
  Floats scale = op.attrs().FloatList("scale");
  if (op.Has("Scale")) {
    ABSL_ASSIGN_OR_RETURN(scale, op.FloatValues("Scale"));
  }
  const AttrSpec spec = FloatsAttr("scale", "").Length({0, 1, 2}).GreaterThan(0).AtMost(kMaxScale);
  ABSL_RETURN_IF_ERROR(spec.Accept(scale).status());
  if (scale.size() == 1) scale.push_back(scale[0]);
  return scale;
}

absl::StatusOr<Ints> ReadSize(OpContext& op, const Floats& scale) {
  if (op.Has("SizeTensor")) return op.IntValues("SizeTensor");
  if (op.Has("OutSize")) return op.IntValues("OutSize");
  Ints size = {op.attrs().Int("out_h"), op.attrs().Int("out_w")};
  for (size_t i = 0; i < scale.size(); ++i) {
    size[i] = static_cast<int64_t>(static_cast<float>(op.Type("X").shape[2 + i]) *
                                   static_cast<float>(scale[i]));
  }
  return size;
}

absl::Status InferResize(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  TensorType type = op.Type("X");
  if (type.shape[2] == 0 || type.shape[3] == 0) {
    return InvalidArgument("input X has an empty image of ", type.shape[2], "x", type.shape[3]);
  }
  ABSL_ASSIGN_OR_RETURN(const Floats scale, ReadScale(op));
  ABSL_ASSIGN_OR_RETURN(const Ints size, ReadSize(op, scale));
  if (size.size() != 2 || size[0] <= 0 || size[1] <= 0) {
    return InvalidArgument("the output's size must be two positive numbers, not ", ToString(size),
                           "; give SizeTensor, OutSize, 'scale', or 'out_h' and 'out_w'");
  }
  op.attrs().Set("scale", scale);
  op.attrs().Set("out_h", type.shape[2] = size[0]);
  op.attrs().Set("out_w", type.shape[3] = size[1]);
  op.AddOutput(std::move(type));
  return absl::OkStatus();
}

OpSchema Resize(const std::string& method) {
  return OpSchema(method + "_interp_v2")
      .Doc("Resizes images by " + method +
           " interpolation. The size comes from the first that is given of SizeTensor, OutSize, "
           "Scale, `scale`, and `out_h` with `out_w`.")
      .Input("X", "A batch of images.")
      .Input("OutSize", "The output's [height, width].", kOptional | kPlanTime)
      .Input("SizeTensor", "The output's height and width.", kOptional | kDuplicable | kPlanTime)
      .Input("Scale", "Replaces `scale`.", kOptional | kPlanTime)
      .Output("Out", "Images in X's format.")
      .Attr(IntAttr("out_h", "The output's height.").Default(-1))
      .Attr(IntAttr("out_w", "The output's width.").Default(-1))
      .Attr(IntAttr("out_d", "Unused.").Default(-1))
      .Attr(FloatsAttr("scale", "One factor, or one each for height and width.").Default(Floats()))
      .Attr(StringAttr("interp_method", "Repeats the op's name.").Default(method).OneOf({method}))
      .Attr(BoolAttr("align_corners", "The corner pixels keep their values.").Default(true))
      .Attr(IntAttr("align_mode", "For bilinear without align_corners: 0 samples pixel centres.")
                .Default(1)
                .AtLeast(0)
                .AtMost(1))
      .Attr(ImageFormatAttr("data_layout"))
      .Infer(InEitherFormat("X", "data_layout", InferResize));
}

}  // namespace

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
  return registry.AddAll({Resize("nearest"), Resize("bilinear")});
}

}  // namespace opserve
