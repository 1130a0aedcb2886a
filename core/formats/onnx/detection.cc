#include <string>

#include "core/formats/onnx/converter.h"
#include "core/formats/onnx/numerical.h"
#include "core/formats/onnx/quantization.h"
#include "core/formats/onnx/recurrent.h"

namespace opserve::onnx_import {
namespace {

absl::Status ConvertNonMaxSuppression(OnnxNode& node) {
  return node.Return(node.Emit("non_max_suppression", {node.Input(0), node.Input(1)},
                               {{"center_point_box", node.Bool("center_point_box")}},
                               {{"max_output_boxes_per_class", node.OptionalInput(2)},
                                {"iou_threshold", node.OptionalInput(3)},
                                {"score_threshold", node.OptionalInput(4)}}));
}

absl::Status ConvertRoiAlign(OnnxNode& node) {
  const std::string coordinates = node.String(
      "coordinate_transformation_mode", node.opset() < 16 ? "output_half_pixel" : "half_pixel");
  if (coordinates != "half_pixel" && coordinates != "output_half_pixel") {
    return Unimplemented("coordinate_transformation_mode ", Quote(coordinates));
  }
  return node.Return(node.Emit("roi_align", {node.Input(0), node.Input(1), Var(), node.Input(2)},
                               {{"pooled_height", node.Int("output_height")},
                                {"pooled_width", node.Int("output_width")},
                                {"spatial_scale", node.Float("spatial_scale")},
                                {"sampling_ratio", node.Int("sampling_ratio")},
                                {"aligned", coordinates == "half_pixel"},
                                {"mode", node.String("mode")}}));
}

}  // namespace

void RegisterDetectionConverters(ConverterTable& table) {
  table["NonMaxSuppression"] = ConvertNonMaxSuppression;
  table["RoiAlign"] = ConvertRoiAlign;
  RegisterNumericalConverters(table);
  RegisterQuantizationConverters(table);
  RegisterRecurrentConverters(table);
}

}  // namespace opserve::onnx_import
