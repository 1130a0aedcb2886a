// Non-maximum suppression, in its several forms.

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/scored_boxes.h"

namespace opserve {
namespace {

// Thresholds are single precision in both Paddle and ONNX, and a score may equal one.
float Threshold(const EagerContext& op, std::string_view name) {
  return static_cast<float>(op.attrs().Float(name));
}

double PixelOf(const EagerContext& op) { return op.attrs().Bool("normalized") ? 0 : 1; }

// Scored boxes in either of Paddle's forms: [N,M,4] boxes that all classes share, with [N,C,M]
// scores; or [R,C,4] boxes, one per region and class, with [R,C] scores.
class ClassScores {
 public:
  static absl::StatusOr<ClassScores> From(const EagerContext& op, bool per_class) {
    ABSL_RETURN_IF_ERROR(ExpectFloats(op, "BBoxes", {-1, -1, -1}));
    const Shape& shape = op.Input("BBoxes").type().shape;
    if (shape[2] > 4 && shape[2] % 8 == 0) {
      return Unimplemented("input BBoxes holds polygons of ", shape[2], " values, not boxes of 4");
    }
    ABSL_RETURN_IF_ERROR(ExpectFloats(op, "BBoxes", {-1, -1, 4}));
    ABSL_RETURN_IF_ERROR(ExpectFloats(
        op, "Scores", per_class ? Shape{shape[0], shape[1]} : Shape{shape[0], -1, shape[1]}));
    ABSL_RETURN_IF_ERROR(CheckRoomFor(op, shape[0] + shape[0] * shape[1]));
    return ClassScores(op, per_class);
  }

  int64_t images() const { return per_class_ ? std::ssize(starts_) - 1 : shape()[0]; }
  int64_t classes() const { return scores_.type().elements() == 0 ? 0 : shape()[1]; }
  void set_starts(Ints starts) { starts_ = std::move(starts); }

  // The boxes of one class in one image. With a `threshold`, only those that score above it.
  ScoredBoxes Select(int64_t image, int64_t label, std::optional<float> threshold) const {
    const int64_t count = per_class_ ? starts_[image + 1] - starts_[image] : shape()[2];
    ScoredBoxes found;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t box =
          per_class_ ? (starts_[image] + i) * shape()[1] + label : image * count + i;
      const double score =
          scores_.FloatAt(per_class_ ? box : (image * shape()[1] + label) * count + i);
      if (!threshold || score > *threshold)
        found.push_back({BoxAt(boxes_, box), score, box, label});
    }
    return found;
  }

 private:
  ClassScores(const EagerContext& op, bool per_class)
      : boxes_(op.Input("BBoxes")), scores_(op.Input("Scores")), per_class_(per_class) {}

  const Shape& shape() const { return scores_.type().shape; }

  Tensor boxes_;
  Tensor scores_;
  bool per_class_;
  Ints starts_;
};

struct Detections {
  ScoredBoxes all;
  Ints per_image;
};

// `suppress` removes some of a class's boxes, which come best first. `sort` orders an image's
// boxes.
absl::StatusOr<Detections> Detect(const EagerContext& op, const ClassScores& boxes,
                                  absl::FunctionRef<absl::Status(ScoredBoxes&)> suppress,
                                  absl::FunctionRef<void(ScoredBoxes&)> sort) {
  Detections result;
  for (int64_t image = 0; image < boxes.images(); ++image) {
    ScoredBoxes kept;
    for (int64_t label = 0; label < boxes.classes(); ++label) {
      if (label == op.attrs().Int("background_label")) continue;
      ABSL_RETURN_IF_ERROR(op.services().cancellation.Check());
      ScoredBoxes found = boxes.Select(image, label, Threshold(op, "score_threshold"));
      KeepBest(found, op.attrs().Int("nms_top_k"));
      ABSL_RETURN_IF_ERROR(suppress(found));
      ABSL_RETURN_IF_ERROR(CheckRoomFor(op, result.all.size() + kept.size() + found.size()));
      kept.insert(kept.end(), found.begin(), found.end());
    }
    KeepBest(kept, op.attrs().Int("keep_top_k"));
    sort(kept);
    result.all.insert(result.all.end(), kept.begin(), kept.end());
    result.per_image.push_back(std::ssize(kept));
  }
  return result;
}

absl::Status AddDetections(EagerContext& op, const Detections& detections) {
  const auto column_value = [](const ScoredBox& found, int64_t column) {
    if (column == 0) return static_cast<double>(found.label);
    return column == 1 ? found.score : found.box[column - 2];
  };
  const auto index = [](const ScoredBox& found, int64_t /*column*/) {
    return static_cast<double>(found.index);
  };
  ABSL_RETURN_IF_ERROR(
      AddRows(op, detections.all, op.Input("Scores").type().dtype, 6, column_value));
  ABSL_RETURN_IF_ERROR(AddRows(op, detections.all, DType::kInt32, 1, index));
  return AddIntegers(op, {DType::kInt32, {std::ssize(detections.per_image)}}, detections.per_image);
}

absl::Status RunMulticlassNms(EagerContext& op, bool reports_none) {
  const bool per_class = op.Input("Scores").type().rank() == 2;
  ABSL_ASSIGN_OR_RETURN(ClassScores boxes, ClassScores::From(op, per_class));
  if (per_class) {
    ABSL_ASSIGN_OR_RETURN(Ints starts, ImageStarts(op, op.Input("Scores").type().shape[0]));
    boxes.set_starts(std::move(starts));
  }
  const Suppression rule{.threshold = Threshold(op, "nms_threshold"),
                         .pixel = PixelOf(op),
                         .decay = Threshold(op, "nms_eta"),
                         .nan_suppresses = true};
  const auto suppress = [&](ScoredBoxes& found) {
    return Suppress(found, rule, op.services().cancellation);
  };
  const auto sort = [per_class](ScoredBoxes& kept) {
    std::ranges::stable_sort(kept, {}, [per_class](const ScoredBox& found) {
      return std::pair(found.label, per_class ? found.index : 0);
    });
  };
  ABSL_ASSIGN_OR_RETURN(const Detections detections, Detect(op, boxes, suppress, sort));
  if (reports_none && detections.all.empty()) {
    ABSL_RETURN_IF_ERROR(AddIntegers(op, op.Input("Scores").type().WithShape({1, 1}), {-1}));
    ABSL_RETURN_IF_ERROR(AddIntegers(op, {DType::kInt32, {0, 1}}, {}));
    return AddIntegers(op, {DType::kInt32, {boxes.images()}}, detections.per_image);
  }
  return AddDetections(op, detections);
}

// Lowers each score by the better box that covers it most, allowing for how covered that one is.
absl::Status DecayScores(const EagerContext& op, ScoredBoxes& found) {
  const bool gaussian = op.attrs().Bool("use_gaussian");
  const double sigma = op.attrs().Float("gaussian_sigma");
  const double pixel = PixelOf(op);
  Floats covered(found.size());
  for (size_t i = 0; i < found.size(); ++i) {
    if (i % 64 == 0) {
      ABSL_RETURN_IF_ERROR(op.services().cancellation.Check());
    }
    double decay = 1;
    for (size_t j = 0; j < i; ++j) {
      const double overlap = Overlap(found[i].box, found[j].box, pixel);
      covered[i] = std::max(covered[i], overlap);
      decay =
          std::min(decay, gaussian ? std::exp((covered[j] * covered[j] - overlap * overlap) * sigma)
                                   : (1 - overlap) / (1 - covered[j]));
    }
    found[i].score *= decay;
  }
  const float threshold = Threshold(op, "post_threshold");
  std::erase_if(found, [threshold](const ScoredBox& box) { return box.score <= threshold; });
  return absl::OkStatus();
}

absl::Status RunMatrixNms(EagerContext& op) {
  ABSL_ASSIGN_OR_RETURN(const ClassScores boxes, ClassScores::From(op, /*per_class=*/false));
  const auto suppress = [&](ScoredBoxes& found) { return DecayScores(op, found); };
  ABSL_ASSIGN_OR_RETURN(const Detections detections,
                        Detect(op, boxes, suppress, [](ScoredBoxes&) {}));
  return AddDetections(op, detections);
}

absl::Status RunNms(EagerContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloats(op, "Boxes", {-1, 4}));
  const Tensor& boxes = op.Input("Boxes");
  ABSL_RETURN_IF_ERROR(CheckRoomFor(op, boxes.type().shape[0]));
  ScoredBoxes found;
  for (int64_t i = 0; i < boxes.type().shape[0]; ++i) found.push_back({BoxAt(boxes, i), 0, i});
  ABSL_RETURN_IF_ERROR(
      Suppress(found, {Threshold(op, "iou_threshold")}, op.services().cancellation));
  Ints kept;
  for (const ScoredBox& scored : found) kept.push_back(scored.index);
  return AddIntegers(op, {DType::kInt64, {std::ssize(kept)}}, kept);
}

Box OrderedCorners(const Box& box, bool centred) {
  const auto [a, b, c, d] = box;
  if (centred) return {a - c / 2, b - d / 2, a + c / 2, b + d / 2};
  return {std::min(a, c), std::min(b, d), std::max(a, c), std::max(b, d)};
}

absl::Status RunNonMaxSuppression(EagerContext& op) {
  ABSL_ASSIGN_OR_RETURN(const ClassScores boxes, ClassScores::From(op, /*per_class=*/false));
  std::optional<float> threshold;
  for (const double given : op.attrs().FloatList("score_threshold")) {
    threshold = static_cast<float>(given);
  }
  const bool centred = op.attrs().Bool("center_point_box");
  const Suppression rule{
      .threshold = Threshold(op, "iou_threshold"),
      .limit = std::max<int64_t>(op.attrs().Int("max_output_boxes_per_class"), 0)};
  ScoredBoxes kept;
  for (int64_t image = 0; image < boxes.images(); ++image) {
    for (int64_t label = 0; label < boxes.classes(); ++label) {
      ABSL_RETURN_IF_ERROR(op.services().cancellation.Check());
      ScoredBoxes found = boxes.Select(image, label, threshold);
      for (ScoredBox& scored : found) scored.box = OrderedCorners(scored.box, centred);
      KeepBest(found, -1);
      ABSL_RETURN_IF_ERROR(Suppress(found, rule, op.services().cancellation));
      ABSL_RETURN_IF_ERROR(CheckRoomFor(op, kept.size() + found.size()));
      kept.insert(kept.end(), found.begin(), found.end());
    }
  }
  const int64_t count = op.Input("BBoxes").type().shape[1];
  return AddRows(op, kept, DType::kInt64, 3, [count](const ScoredBox& found, int64_t column) {
    const std::array row = {found.index / count, found.label, found.index % count};
    return static_cast<double>(row[column]);
  });
}

OpSchema Detector(std::string name, std::string counts_slot) {
  return OpSchema(std::move(name))
      .Input("BBoxes", "[N, M, 4] corners.")
      .Input("Scores", "[N, classes, M].")
      .Output("Out", "One row per detection: class, score and corners.")
      .Output("Index", "[detections, 1]: each one's position among all the boxes.", kOptional)
      .Output(std::move(counts_slot), "The number of detections in each image.", kOptional)
      .Attr(FloatAttr("score_threshold", "Only higher scores count."))
      .Attr(IntAttr("nms_top_k", "The most boxes to consider per class; -1 for all."))
      .Attr(IntAttr("keep_top_k", "The most detections per image; -1 for all."))
      .Attr(IntAttr("background_label", "A class to skip; -1 for none.").Default(0))
      .Attr(BoolAttr("normalized", "If false, a box includes its last pixel.").Default(true));
}

OpSchema MulticlassNms(std::string name, std::string doc, bool reports_none) {
  return Detector(std::move(name), "NmsRoisNum")
      .Doc(std::move(doc))
      .Input("RoisNum",
             "Regions per image, where BBoxes is [regions, classes, 4] and Scores is "
             "[regions, classes]. One image needs none.",
             kOptional)
      .Attr(FloatAttr("nms_threshold", "A larger overlap suppresses.").Default(0.3))
      .Attr(FloatAttr("nms_eta", "Multiplies a threshold above 0.5 after each kept box.")
                .Default(1.0))
      .Eager([reports_none](EagerContext& op) { return RunMulticlassNms(op, reports_none); });
}

}  // namespace

absl::Status RegisterSuppressionOps(OpRegistry& registry) {
  return registry.AddAll({
      MulticlassNms("multiclass_nms3",
                    "Non-maximum suppression per class. Detections come by image, then by class.",
                    /*reports_none=*/false),
      MulticlassNms("multiclass_nms2",
                    "multiclass_nms3 in older models. NmsRoisNum stands in for Paddle's LoD.",
                    /*reports_none=*/false),
      MulticlassNms("multiclass_nms", "As multiclass_nms2, but Out is [[-1]] if nothing is found.",
                    /*reports_none=*/true),
      Detector("matrix_nms", "RoisNum")
          .Doc("Lowers the scores of boxes that better ones of their class overlap. Detections "
               "come by image, best first.")
          .Attr(FloatAttr("post_threshold", "Only higher final scores count.").Default(0.0))
          .Attr(BoolAttr("use_gaussian", "Decay as a Gaussian, not linearly.").Default(false))
          .Attr(FloatAttr("gaussian_sigma", "Multiplies the Gaussian's exponent.").Default(2.0))
          .Eager(RunMatrixNms),
      OpSchema("nms")
          .Doc("Keeps each box in turn, unless it overlaps a kept one.")
          .Input("Boxes", "[M, 4] corners, best first.")
          .Output("KeepBoxesIdxs", "The positions of the kept boxes, as int64.")
          .Attr(FloatAttr("iou_threshold", "A larger overlap suppresses.").Default(1.0))
          .Eager(RunNms),
      OpSchema("non_max_suppression")
          .Doc("Non-maximum suppression per class, as ONNX defines it.")
          .Input("BBoxes", "[N, M, 4]: any two opposite corners.")
          .Input("Scores", "[N, classes, M].")
          .Output("Out", "One int64 row per kept box: image, class and box.")
          .Attr(IntAttr("max_output_boxes_per_class", "The most to keep per image and class.")
                    .Default(0))
          .Attr(FloatAttr("iou_threshold", "A larger overlap suppresses.")
                    .Default(0.0)
                    .AtLeast(0)
                    .AtMost(1))
          .Attr(FloatsAttr("score_threshold", "If given, only higher scores count.")
                    .Default(Floats())
                    .Length({0, 1}))
          .Attr(BoolAttr("center_point_box", "A box is its centre and its size.").Default(false))
          .Eager(RunNonMaxSuppression),
  });
}

}  // namespace opserve
