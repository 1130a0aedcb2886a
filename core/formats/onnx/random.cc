// ONNX's ops that draw random numbers.

#include <bit>

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {
namespace {

Var Draw(OnnxNode& node, const Var& shape, const Var& like, Attributes attrs) {
  // The lowest bit keeps a seed of 0 from meaning none.
  if (node.HasAttr("seed")) attrs.Set("seed", std::bit_cast<int64_t>(node.Float("seed")) | 1);
  return node.Emit("random", {shape, like}, attrs);
}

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
  return node.Return(Draw(node, shape, like, attrs));
}

// The function that ONNX defines for this op gives 1 with the probability 1 - p.
absl::Status ConvertBernoulli(OnnxNode& node) {
  const Var p = node.Input(0);
  const Var draws = Draw(node, node.ShapeOf(p), node.Scalar(0, DType::kFloat32),
                         {{"distribution", "uniform"}, {"scale", 1.0}, {"offset", 0.0}});
  const Var hits = node.Emit("less_than", {draws, node.Cast(p, DType::kFloat32)});
  return node.Return(node.HasAttr("dtype") ? node.Cast(hits, node.DTypeAttr("dtype"))
                                           : node.CastLike(hits, p));
}

}  // namespace

void RegisterRandomConverters(ConverterTable& table) {
  table["Bernoulli"] = ConvertBernoulli;
  for (const char* type :
       {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}) {
    table[type] = ConvertRandom;
  }
}

}  // namespace opserve::onnx_import
