// Fourier transforms and determinants.

#include "core/formats/onnx/numerical.h"

namespace opserve::onnx_import {
namespace {

absl::Status ConvertDft(OnnxNode& node) {
  const Var axis =
      node.opset() < 20 ? node.Int64Scalar(node.Int("axis", 1)) : node.OptionalInput(2);
  return node.Return(
      node.Emit("dft", {node.Input(0)},
                {{"inverse", node.Bool("inverse")}, {"onesided", node.Bool("onesided")}},
                {{"length", node.OptionalInput(1)}, {"axis", axis}}));
}

absl::Status ConvertStft(OnnxNode& node) {
  return node.Return(node.Emit("short_time_dft", {node.Input(0), node.OptionalInput(2)},
                               {{"onesided", node.Bool("onesided")}},
                               {{"step", node.Input(1)}, {"length", node.OptionalInput(3)}}));
}

}  // namespace

void RegisterNumericalConverters(ConverterTable& table) {
  table["DFT"] = ConvertDft;
  table["STFT"] = ConvertStft;
  table["Det"] = Rename("determinant");
}

}  // namespace opserve::onnx_import
