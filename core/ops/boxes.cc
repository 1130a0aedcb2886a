// Ops that make boxes, or read images under them.

#include <algorithm>
#include <cmath>
#include <string>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

// Real models list a handful. The bound keeps the table of their combinations small.
constexpr size_t kMaxPriorSettings = 256;

Floats DistinctRatios(const Floats& given, bool flip) {
  Floats ratios = {1};
  for (const double ratio : given) {
    const auto same = [ratio](double known) { return std::abs(known - ratio) < 1e-6; };
    if (std::ranges::any_of(ratios, same)) continue;
    ratios.push_back(ratio);
    if (flip) ratios.push_back(1 / ratio);
  }
  return ratios;
}

// The width and the height of each of a cell's boxes in turn.
absl::StatusOr<Floats> PriorSizes(const Attributes& attrs) {
  for (const char* name : {"min_sizes", "aspect_ratios"}) {
    if (const size_t count = attrs.FloatList(name).size(); count > kMaxPriorSettings) {
      return OutOfRange("attribute '", name, "' has ", count, " values, over ", kMaxPriorSettings);
    }
  }
  const Floats& least = attrs.FloatList("min_sizes");
  const Floats& most = attrs.FloatList("max_sizes");
  if (least.empty() || (!most.empty() && most.size() != least.size())) {
    return InvalidArgument("attribute 'min_sizes' has ", least.size(), " values and 'max_sizes' ",
                           most.size(), ": the first needs some, and the second as many or none");
  }
  const Floats ratios = DistinctRatios(attrs.FloatList("aspect_ratios"), attrs.Bool("flip"));
  const size_t large_after = attrs.Bool("min_max_aspect_ratios_order") ? 0 : ratios.size() - 1;
  Floats sizes;
  for (size_t i = 0; i < least.size(); ++i) {
    for (size_t r = 0; r < ratios.size(); ++r) {
      sizes.insert(sizes.end(), {least[i] * std::sqrt(ratios[r]), least[i] / std::sqrt(ratios[r])});
      if (r == large_after && !most.empty()) {
        sizes.insert(sizes.end(), 2, std::sqrt(least[i] * most[i]));
      }
    }
  }
  return sizes;
}

// Removes the inputs, so that constant folding computes the boxes once for each shape.
absl::Status InferPriorBox(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Input"));
  for (const char* slot : {"Input", "Image"}) ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 4));
  const SymbolicType input = op.Type("Input");
  const Dims image = op.Type("Image").shape;
  if (image[2] == 0 || image[3] == 0) {
    return InvalidArgument("input Image has no pixels: its shape is ", ToString(image));
  }
  ABSL_ASSIGN_OR_RETURN(const Floats sizes, PriorSizes(op.attrs()));
  op.attrs().Set("sizes", sizes);
  op.attrs().SetSizeList("image", {image[3], image[2]});
  for (const char* slot : {"Input", "Image"}) op.SetInput(slot, kNoValue);
  const SymbolicType boxes =
      input.WithShape({input.shape[2], input.shape[3], std::ssize(sizes) / 2, 4});
  op.AddOutput(boxes);
  op.AddOutput(boxes);
  return absl::OkStatus();
}

absl::Status ExpectBoxList(const OpContext& op, std::string_view slot) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, slot));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 2));
  return ExpectShape(op, slot, {op.Type(slot).shape[0], 4});
}

absl::Status InferBoxCoder(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectBoxList(op, "PriorBox"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"PriorBox", "PriorBoxVar", "TargetBox"}));
  const SymbolicType priors = op.Type("PriorBox");
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "PriorBoxVar", priors.shape));
  Dims shape = op.Type("TargetBox").shape;
  if (op.attrs().String("code_type") == "encode_center_size") {
    ABSL_RETURN_IF_ERROR(ExpectBoxList(op, "TargetBox"));
    op.attrs().Set("axis", int64_t{0});
    shape = {shape[0], priors.shape[0], 4};
  } else {
    ABSL_RETURN_IF_ERROR(ExpectRank(op, "TargetBox", 3));
    shape[1 - op.attrs().Int("axis")] = priors.shape[0];
    shape[2] = 4;
    ABSL_RETURN_IF_ERROR(ExpectShape(op, "TargetBox", shape));
  }
  op.AddOutput(priors.WithShape(shape));
  return absl::OkStatus();
}

absl::Status InferYoloBox(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  const SymbolicType x = op.Type("X");
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "ImgSize", {x.shape[0], 2}));
  const int64_t values = std::ssize(op.attrs().IntList("anchors"));
  if (values == 0 || values % 2 != 0) {
    return InvalidArgument("attribute 'anchors' has ", values, " values: it must hold pairs");
  }
  const int64_t classes = op.attrs().Int("class_num");
  const int64_t channels = values / 2 * (classes + (op.attrs().Bool("iou_aware") ? 6 : 5));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "X", {x.shape[0], channels, x.shape[2], x.shape[3]}));
  const Dim boxes = values / 2 * x.shape[2] * x.shape[3];
  op.AddOutput(x.WithShape({x.shape[0], boxes, 4}));
  op.AddOutput(x.WithShape({x.shape[0], boxes, classes}));
  return absl::OkStatus();
}

absl::Status InferRoiAlign(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 4));
  ABSL_RETURN_IF_ERROR(ExpectBoxList(op, "ROIs"));
  const SymbolicType x = op.Type("X");
  const Dim rois = op.Type("ROIs").shape[0];
  if (x.shape[2] == 0 || x.shape[3] == 0) {
    return InvalidArgument("input X has no pixels: its shape is ", ToString(x.shape));
  }
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "RoisNum", {x.shape[0]}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "BatchIndices", {rois}));
  for (const char* slot : {"RoisNum", "BatchIndices"}) {
    if (op.Has(slot) && IsFloat(op.Type(slot).dtype)) {
      return InvalidArgument("input ", slot, " must hold integers, not ", ToString(op.Type(slot)));
    }
  }
  if (!op.Has("RoisNum") && !op.Has("BatchIndices") && x.shape[0] != 1) {
    return InvalidArgument("input RoisNum is needed, since X holds ", x.shape[0], " images");
  }
  const DType wide = x.dtype == DType::kFloat64 ? x.dtype : DType::kFloat32;
  op.SetInput("X", Cast(op, op.Input("X"), wide));
  op.AddOutput(
      {wide, {rois, x.shape[1], op.attrs().Int("pooled_height"), op.attrs().Int("pooled_width")}});
  op.Replace(Cast(op, op.TakeResult(), x.dtype));
  return absl::OkStatus();
}

OpSchema PriorBox() {
  return OpSchema("prior_box")
      .Doc("SSD's default boxes around each cell of a feature map.")
      .Input("Input", "The feature map, [N,C,H,W].")
      .Input("Image", "The images, likewise.")
      .Output("Boxes", "[H, W, boxes per cell, 4]: corners, as fractions of the image.")
      .Output("Variances", "`variances`, repeated to the same shape.", kOptional)
      .Attr(FloatsAttr("min_sizes", "The side of each base box, in pixels.").GreaterThan(0))
      .Attr(FloatsAttr("max_sizes", "Each adds a square box of side sqrt(min * max).")
                .Default(Floats())
                .GreaterThan(0))
      .Attr(FloatsAttr("aspect_ratios", "Widths over heights, besides 1.")
                .Default(Floats())
                .GreaterThan(0))
      .Attr(FloatsAttr("variances", "One per coordinate.").Length({4}))
      .Attr(BoolAttr("flip", "Add each ratio's inverse.").Default(true))
      .Attr(BoolAttr("clip", "Clip the corners to [0, 1].").Default(true))
      .Attr(FloatAttr("step_w", "Pixels between columns; if either step is 0, both are derived.")
                .Default(0.0)
                .AtLeast(0))
      .Attr(FloatAttr("step_h", "Pixels between rows.").Default(0.0).AtLeast(0))
      .Attr(FloatAttr("offset", "Where in its cell a box is centred.").Default(0.5))
      .Attr(BoolAttr("min_max_aspect_ratios_order", "Put the large square second, not last.")
                .Default(false))
      .ReadsTypesOnly()
      .Infer(InferPriorBox);
}

OpSchema BoxCoder() {
  return OpSchema("box_coder")
      .Doc("Turns boxes into offsets from prior boxes, or back.")
      .Input("PriorBox", "[M, 4] corners.")
      .Input("PriorBoxVar", "[M, 4]; replaces `variance`.", kOptional)
      .Input("TargetBox", "[N, 4] corners to encode, or [N, M, 4] offsets to decode.")
      .Output("OutputBox", "[N, M, 4].")
      .Attr(StringAttr("code_type", "The direction.")
                .Default("encode_center_size")
                .OneOf({"encode_center_size", "decode_center_size"}))
      .Attr(BoolAttr("box_normalized", "If false, a box includes its last pixel.").Default(true))
      .Attr(IntAttr("axis", "In decoding, the axis of TargetBox that shares one prior.")
                .Default(0)
                .AtLeast(0)
                .AtMost(1))
      .Attr(FloatsAttr("variance", "The unit of each offset.").Default(Floats()).Length({0, 4}))
      .Infer(InferBoxCoder);
}

OpSchema YoloBox() {
  return OpSchema("yolo_box")
      .Doc("Decodes a YOLOv3 head into boxes and class scores.")
      .Input("X",
             "[N, anchors * (5 + classes), H, W], after one more channel per anchor if "
             "`iou_aware`.")
      .Input("ImgSize", "[N, 2]: each image's height and width.")
      .Output("Boxes", "[N, anchors * H * W, 4] corners, in pixels.")
      .Output("Scores", "[N, anchors * H * W, classes].", kOptional)
      .Attr(IntsAttr("anchors", "The width and height of each anchor in turn."))
      .Attr(IntAttr("class_num", "The number of classes.").Default(1).AtLeast(1).AtMost(1 << 24))
      .Attr(FloatAttr("conf_thresh", "Less confident boxes are all zeros.").Default(0.01))
      .Attr(IntAttr("downsample_ratio", "Input pixels per cell.").Default(32).AtLeast(1))
      .Attr(BoolAttr("clip_bbox", "Clip the boxes to the image.").Default(true))
      .Attr(FloatAttr("scale_x_y", "Stretches a centre's range about its cell.").Default(1.0))
      .Attr(BoolAttr("iou_aware", "X predicts each box's overlap too.").Default(false))
      .Attr(FloatAttr("iou_aware_factor", "The overlap's weight in the confidence.").Default(0.5))
      .Infer(InferYoloBox);
}

OpSchema RoiAlign() {
  const auto bins = [](const char* name, const char* doc) {
    return IntAttr(name, doc).Default(1).AtLeast(1).AtMost(1024);
  };
  return OpSchema("roi_align")
      .Doc("Pools each region of an image into a grid of bins, from bilinear samples.")
      .Input("X", "[N,C,H,W] images.")
      .Input("ROIs", "[R, 4] corners: left, top, right, bottom.")
      .Input("RoisNum", "How many regions each image has. One image needs none.", kOptional)
      .Input("BatchIndices", "Each region's image, as in ONNX; replaces RoisNum.", kOptional)
      .Output("Out", "[R, C, pooled_height, pooled_width].")
      .Attr(bins("pooled_height", "Bins down."))
      .Attr(bins("pooled_width", "Bins across."))
      .Attr(FloatAttr("spatial_scale", "Turns the corners into X's pixels.").Default(1.0))
      .Attr(IntAttr("sampling_ratio", "Samples per bin and axis; if not positive, one per pixel.")
                .Default(-1)
                .AtMost(64))
      .Attr(BoolAttr("aligned", "Shift by half a pixel, and allow regions under one pixel.")
                .Default(false))
      .Attr(StringAttr("mode", "The samples' mean or, as in ONNX, the largest weighted pixel.")
                .Default("avg")
                .OneOf({"avg", "max"}))
      .TestFloats({"ROIs"}, Always({0, 64, 0.25}))
      .TestIntegers({"BatchIndices"}, Always(ValueRange::Below(1)))
      .Infer(InferRoiAlign);
}

}  // namespace

absl::Status RegisterBoxOps(OpRegistry& registry) {
  return registry.AddAll({PriorBox(), BoxCoder(), YoloBox(), RoiAlign()});
}

}  // namespace opserve
