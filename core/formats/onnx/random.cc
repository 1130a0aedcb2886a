// ONNX's ops that draw random floats. Bernoulli is a function of one of them.

#include <bit>

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {
namespace {

absl::Status ConvertRandom(OnnxNode& node) {
  const bool is_like = node.type().ends_with("Like");
  const Var shape = is_like ? node.ShapeOf(node.Input(0)) : node.Int64List(node.IntList("shape"));
  const Var like = is_like && !node.HasAttr("dtype")
                       ? node.ScalarLike(0, node.Input(0))
                       : node.Scalar(0, node.DTypeAttr("dtype", DType::kFloat32));
  Attributes attrs;
  if (node.type().starts_with("RandomNormal")) {
    attrs = {
        {"distribution", "normal"}, {"scale", node.Float("scale")}, {"offset", node.Float("mean")}};
  } else {
    const double low = node.Float("low");
    attrs = {{"distribution", "uniform"}, {"scale", node.Float("high") - low}, {"offset", low}};
  }
  // The lowest bit keeps a seed of 0 from meaning none.
  if (node.HasAttr("seed")) attrs.Set("seed", std::bit_cast<int64_t>(node.Float("seed")) | 1);
  return node.Return(node.Emit("random", {shape, like}, attrs));
}

}  // namespace

void RegisterRandomConverters(ConverterTable& table) {
  for (const char* type :
       {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}) {
    table[type] = ConvertRandom;
  }
}

}  // namespace opserve::onnx_import
