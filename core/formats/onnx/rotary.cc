#include "core/formats/onnx/rotary.h"

#include <limits>

namespace opserve::onnx_import {
namespace {

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

Var ShapeOf(OnnxNode& node, const Var& var) {
  return node.Emit("shape", {var}, {{"dtype", PaddleNumber(DType::kInt64)}});
}

Var SliceLastAxis(OnnxNode& node, const Var& var, int64_t start, int64_t end, int64_t step = 1) {
  return node.Emit(
      "strided_slice", {var},
      {{"axes", Ints{-1}}, {"starts", Ints{start}}, {"ends", Ints{end}}, {"strides", Ints{step}}});
}

Var ConcatLastAxis(OnnxNode& node, const Vars& pieces) {
  return node.Emit("concat", pieces, {{"axis", -1}});
}

// Gives [batch, positions, heads, depth]. An input of that rank keeps its own number of heads.
Var SplitHeads(OnnxNode& node, const Var& x) {
  const int64_t heads = node.Int("num_heads", 0);
  const Var sizes = ConcatLastAxis(node, {SliceLastAxis(node, ShapeOf(node, x), 0, -1),
                                          node.Int64List({heads > 0 ? heads : -1})});
  return node.Emit(
      "reshape2", {x}, {},
      {{"shape", ConcatLastAxis(node, {SliceLastAxis(node, sizes, 0, 3), node.Int64List({-1})})}});
}

// The cosines or the sines as [batch, positions, 1, depth of `like`].
Var Angles(OnnxNode& node, size_t input, const Var& like) {
  const Var table = node.Input(input);
  const Var rows = node.HasInput(3) ? node.Emit("take", {table, node.Input(3)}) : table;
  const Var used = node.Emit("slice", {rows}, {{"axes", Ints{2}}, {"starts", Ints{0}}},
                             {{"ends", SliceLastAxis(node, ShapeOf(node, like), -1, kEnd)}});
  return node.Emit("unsqueeze2", {used}, {{"axes", Ints{2}}});
}

Var Rotate(OnnxNode& node, const Var& x) {
  const bool interleaved = node.Bool("interleaved", false);
  const Vars parts =
      interleaved ? Vars{SliceLastAxis(node, x, 0, kEnd, 2), SliceLastAxis(node, x, 1, kEnd, 2)}
                  : node.EmitAll("split", {x}, {{"axis", -1}, {"num", 2}}, {}, 2);
  const Var cos = Angles(node, 1, parts[0]);
  const Var sin = Angles(node, 2, parts[0]);
  const auto times = [&](const Var& a, const Var& b) {
    return node.Emit("elementwise_mul", {a, b});
  };
  const Vars rotated = {node.Emit("elementwise_sub", {times(cos, parts[0]), times(sin, parts[1])}),
                        node.Emit("elementwise_add", {times(sin, parts[0]), times(cos, parts[1])})};
  if (!interleaved) return ConcatLastAxis(node, rotated);
  return node.Emit("reshape2", {node.Emit("stack", rotated, {{"axis", -1}})}, {},
                   {{"shape", ShapeOf(node, x)}});
}

}  // namespace

absl::Status ConvertRotaryEmbedding(OnnxNode& node) {
  // At rank 3 these moves change nothing.
  const Var moved = node.Emit("move_axis", {node.Input(0)}, {{"from", 1}, {"to", -2}});
  const Var x = SplitHeads(node, moved);
  const int64_t depth = node.Int("rotary_embedding_dim", 0);
  const Var y = depth > 0 ? ConcatLastAxis(node, {Rotate(node, SliceLastAxis(node, x, 0, depth)),
                                                  SliceLastAxis(node, x, depth, kEnd)})
                          : Rotate(node, x);
  const Var merged = node.Emit("reshape2", {y}, {}, {{"shape", ShapeOf(node, moved)}});
  return node.Return(node.Emit("move_axis", {merged}, {{"from", -2}, {"to", 1}}));
}

}  // namespace opserve::onnx_import
