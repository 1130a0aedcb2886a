// The ops between the stages of a two-stage detector.

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/ops/ops.h"
#include "core/ops/scored_boxes.h"

namespace opserve {
namespace {

double PixelOf(const EagerContext& op) { return op.attrs().Bool("pixel_offset") ? 1 : 0; }

double Corner(const ScoredBox& scored, int64_t column) { return scored.box[column]; }

// Moves an anchor by its deltas and clips it to the image. Returns whether it is large enough.
bool Decode(const EagerContext& op, int64_t image, ScoredBox& scored) {
  const double max_growth = std::log(1000.0 / 16);
  const Shape& shape = op.Input("Scores").type().shape;
  const int64_t cells = shape[2] * shape[3];
  const int64_t first_channel = (image * shape[1] + scored.index % shape[1]) * 4;
  const Box anchor = BoxAt(op.Input("Anchors"), scored.index);
  Box deltas = BoxAt(op.Input("Variances"), scored.index);
  const Tensor& all_deltas = op.Input("BboxDeltas");
  for (int i = 0; i < 4; ++i) {
    deltas[i] *= all_deltas.FloatAt((first_channel + i) * cells + scored.index / shape[1]);
  }
  const double pixel = PixelOf(op);
  const double least = std::max(op.attrs().Float("min_size"), 1.0);
  for (const int axis : {0, 1}) {
    const double last = op.Input("ImShape").FloatAt(image * 2 + 1 - axis) - pixel;
    const double size = anchor[axis + 2] - anchor[axis] + pixel;
    const double centre = anchor[axis] + (0.5 + deltas[axis]) * size;
    const double half = std::exp(std::min(deltas[axis + 2], max_growth)) * size / 2;
    scored.box[axis] = std::max(std::min(centre - half, last), 0.0);
    scored.box[axis + 2] = std::max(std::min(centre + half - pixel, last), 0.0);
    if (!(scored.box[axis + 2] - scored.box[axis] + pixel >= least)) return false;
  }
  return true;
}

absl::StatusOr<ScoredBoxes> Propose(const EagerContext& op, int64_t image) {
  const Attributes& attrs = op.attrs();
  const auto limit = [&](std::string_view name) {
    return attrs.Int(name) > 0 ? attrs.Int(name) : -1;
  };
  const Tensor& scores = op.Input("Scores");
  const int64_t anchors = scores.type().shape[1];
  const int64_t cells = ProductAfter(scores.type().shape, 1);
  ScoredBoxes best;
  for (int64_t i = 0; i < cells * anchors; ++i) {
    best.push_back({{}, scores.FloatAt((image * anchors + i % anchors) * cells + i / anchors), i});
  }
  KeepBest(best, limit("pre_nms_topN"));
  ScoredBoxes found;
  for (ScoredBox& scored : best) {
    if (Decode(op, image, scored)) found.push_back(scored);
  }
  if (found.empty()) return ScoredBoxes(1);
  const Suppression rule{.threshold = static_cast<float>(attrs.Float("nms_thresh")),
                         .pixel = PixelOf(op),
                         .decay = static_cast<float>(attrs.Float("eta")),
                         .limit = limit("post_nms_topN")};
  if (rule.threshold > 0) {
    ABSL_RETURN_IF_ERROR(Suppress(found, rule, op.services().cancellation));
  }
  return found;
}

absl::Status RunGenerateProposals(EagerContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloats(op, "Scores", {-1, -1, -1, -1}));
  const TensorType& scores = op.Input("Scores").type();
  const Shape& shape = scores.shape;
  ABSL_RETURN_IF_ERROR(
      ExpectFloats(op, "BboxDeltas", {shape[0], shape[1] * 4, shape[2], shape[3]}));
  ABSL_RETURN_IF_ERROR(ExpectFloats(op, "ImShape", {shape[0], 2}));
  for (const char* slot : {"Anchors", "Variances"}) {
    const TensorType& type = op.Input(slot).type();
    if (!IsFloat(type.dtype) || type.elements() != ProductAfter(shape, 0) * 4) {
      return InvalidArgument("input ", slot, " must hold 4 floats for each of ",
                             ProductAfter(shape, 0), " anchors, not ", ToString(type));
    }
  }
  ABSL_RETURN_IF_ERROR(CheckRoomFor(op, scores.elements() + shape[0]));
  ScoredBoxes all;
  Ints per_image;
  for (int64_t image = 0; image < shape[0]; ++image) {
    ABSL_RETURN_IF_ERROR(op.services().cancellation.Check());
    ABSL_ASSIGN_OR_RETURN(const ScoredBoxes found, Propose(op, image));
    all.insert(all.end(), found.begin(), found.end());
    per_image.push_back(std::ssize(found));
  }
  const auto score = [](const ScoredBox& found, int64_t /*column*/) { return found.score; };
  ABSL_RETURN_IF_ERROR(AddRows(op, all, scores.dtype, 4, Corner));
  ABSL_RETURN_IF_ERROR(AddRows(op, all, scores.dtype, 1, score));
  return AddIntegers(op, {DType::kInt32, {shape[0]}}, per_image);
}

// Counted from min_level.
int64_t LevelOf(const EagerContext& op, const Box& box) {
  const Attributes& attrs = op.attrs();
  const double side = std::sqrt(Area(box, PixelOf(op)));
  const double level =
      std::floor(std::log2(side / attrs.Int("refer_scale") + 1e-6) + attrs.Int("refer_level"));
  const int64_t lowest = attrs.Int("min_level");
  return static_cast<int64_t>(std::fmin(std::fmax(level, lowest), attrs.Int("max_level"))) - lowest;
}

absl::Status RunDistributeProposals(EagerContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloats(op, "FpnRois", {-1, 4}));
  const Tensor& rois = op.Input("FpnRois");
  const int64_t count = rois.type().shape[0];
  const int64_t levels = op.attrs().Int("max_level") - op.attrs().Int("min_level") + 1;
  const auto lists = static_cast<int64_t>(op.OutputCount("MultiFpnRois"));
  const auto counts = static_cast<int64_t>(op.OutputCount("MultiLevelRoIsNum"));
  if (levels < 1 || lists != levels || (counts != 0 && counts != levels)) {
    return InvalidArgument("attributes 'min_level' and 'max_level' give ", levels,
                           " levels, but slots MultiFpnRois and MultiLevelRoIsNum have ", lists,
                           " and ", counts, " variables");
  }
  ABSL_ASSIGN_OR_RETURN(const Ints starts, ImageStarts(op, count));
  const int64_t images = std::ssize(starts) - 1;
  ABSL_RETURN_IF_ERROR(CheckRoomFor(op, count + levels * images));
  std::vector<ScoredBoxes> by_level(levels);
  std::vector<Ints> per_image(levels, Ints(images));
  for (int64_t image = 0; image < images; ++image) {
    for (int64_t i = starts[image]; i < starts[image + 1]; ++i) {
      const Box box = BoxAt(rois, i);
      const int64_t level = LevelOf(op, box);
      by_level[level].push_back({box, 0, i});
      ++per_image[level][image];
    }
  }
  Ints positions(count);
  int64_t next = 0;
  for (const ScoredBoxes& level : by_level) {
    for (const ScoredBox& roi : level) positions[roi.index] = next++;
    ABSL_RETURN_IF_ERROR(AddRows(op, level, rois.type().dtype, 4, Corner));
  }
  ABSL_RETURN_IF_ERROR(AddIntegers(op, {DType::kInt32, {count, 1}}, positions));
  for (int64_t level = 0; level < counts; ++level) {
    ABSL_RETURN_IF_ERROR(AddIntegers(op, {DType::kInt32, {images}}, per_image[level]));
  }
  return absl::OkStatus();
}

AttrSpec PixelOffsetAttr() {
  return BoolAttr("pixel_offset", "A box includes its last pixel.").Default(true);
}

AttrSpec LevelAttr(const char* name, const char* doc) {
  return IntAttr(name, doc).AtLeast(0).AtMost(64);
}

}  // namespace

absl::Status RegisterProposalOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("generate_proposals_v2")
          .Doc("Decodes a region proposal network's best anchors, and suppresses overlaps.")
          .Input("Scores", "[N, A, H, W].")
          .Input("BboxDeltas", "[N, 4 * A, H, W].")
          .Input("ImShape", "[N, 2]: each image's height and width.")
          .Input("Anchors", "[H, W, A, 4] corners, or the same flattened.")
          .Input("Variances", "The unit of each delta, likewise.")
          .Output("RpnRois", "[R, 4] corners. An image without any gets one row of zeros.")
          .Output("RpnRoiProbs", "[R, 1] scores.", kOptional)
          .Output("RpnRoisNum", "The number of rows for each image.", kOptional)
          .Attr(IntAttr("pre_nms_topN", "The most anchors to decode per image; 0 for all."))
          .Attr(IntAttr("post_nms_topN", "The most that suppression keeps; 0 for all."))
          .Attr(FloatAttr("nms_thresh", "A larger overlap suppresses; 0 turns suppression off."))
          .Attr(FloatAttr("min_size", "Narrower or lower boxes are dropped."))
          .Attr(FloatAttr("eta", "Multiplies a threshold above 0.5 after each kept box.")
                    .Default(1.0))
          .Attr(PixelOffsetAttr())
          .Eager(RunGenerateProposals),
      OpSchema("distribute_fpn_proposals")
          .Doc("Assigns regions to the levels of a feature pyramid by their size.")
          .Input("FpnRois", "[R, 4] corners.")
          .Input("RoisNum", "How many regions each image has. One image needs none.", kOptional)
          .Output("MultiFpnRois", "The regions of each level.", kDuplicable)
          .Output("RestoreIndex", "[R, 1]: each region's row among the levels' rows, joined.",
                  kOptional)
          .Output("MultiLevelRoIsNum", "RoisNum for each level.", kDuplicable | kOptional)
          .Attr(LevelAttr("min_level", "The first level."))
          .Attr(LevelAttr("max_level", "The last level."))
          .Attr(LevelAttr("refer_level", "The level for a square of side `refer_scale`."))
          .Attr(IntAttr("refer_scale", "Each doubling of it is one level higher.").AtLeast(1))
          .Attr(PixelOffsetAttr())
          .Eager(RunDistributeProposals),
  });
}

}  // namespace opserve
