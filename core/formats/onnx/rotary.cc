#include "core/formats/onnx/rotary.h"

#include <limits>

#include "absl/functional/function_ref.h"

namespace opserve::onnx_import {
namespace {

constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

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
  const Var sizes = ConcatLastAxis(node, {SliceLastAxis(node, node.ShapeOf(x), 0, -1),
                                          node.Int64List({heads > 0 ? heads : -1})});
  return node.Emit(
      "reshape2", {x}, {},
      {{"shape", ConcatLastAxis(node, {SliceLastAxis(node, sizes, 0, 3), node.Int64List({-1})})}});
}

// The cosines or the sines as [batch, positions, 1, depth of `like`]. Without `positions`, the
// table has a row for each sample and position already.
Var Angles(OnnxNode& node, const Var& table, const Var& positions, const Var& like) {
  const Var rows = positions.empty() ? table : node.Emit("take", {table, positions});
  const Var used = node.Emit("slice", {rows}, {{"axes", Ints{2}}, {"starts", Ints{0}}},
                             {{"ends", SliceLastAxis(node, node.ShapeOf(like), -1, kEnd)}});
  return node.Emit("unsqueeze2", {used}, {{"axes", Ints{2}}});
}

Var Rotate(OnnxNode& node, const Var& x, const Vars& tables, const Var& positions,
           bool interleaved) {
  const Vars parts =
      interleaved ? Vars{SliceLastAxis(node, x, 0, kEnd, 2), SliceLastAxis(node, x, 1, kEnd, 2)}
                  : node.EmitAll("split", {x}, {{"axis", -1}, {"num", 2}}, {}, 2);
  const Var cos = Angles(node, tables[0], positions, parts[0]);
  const Var sin = Angles(node, tables[1], positions, parts[0]);
  if (!interleaved) {
    // In the form that the compiler fuses.
    const Var turned =
        ConcatLastAxis(node, {node.Emit("scale", {parts[1]}, {{"scale", -1.0}}), parts[0]});
    return node.Add(node.Mul(x, ConcatLastAxis(node, {cos, cos})),
                    node.Mul(turned, ConcatLastAxis(node, {sin, sin})));
  }
  const Vars rotated = {
      node.Emit("elementwise_sub", {node.Mul(cos, parts[0]), node.Mul(sin, parts[1])}),
      node.Add(node.Mul(sin, parts[0]), node.Mul(cos, parts[1]))};
  return node.Emit("reshape2", {node.Emit("stack", rotated, {{"axis", -1}})}, {},
                   {{"shape", node.ShapeOf(x)}});
}

// `split` brings the input, with its positions before its heads, to four dimensions.
absl::Status ReturnRotated(OnnxNode& node, const Vars& tables,
                           absl::FunctionRef<Var(const Var&)> split,
                           absl::FunctionRef<Var(const Var&)> positions_of) {
  // At rank 3 these moves change nothing.
  const Var moved = node.Emit("move_axis", {node.Input(0)}, {{"from", 1}, {"to", -2}});
  const Var x = split(moved);
  const int64_t depth = node.Int("rotary_embedding_dim", 0);
  Var y = Rotate(node, depth > 0 ? SliceLastAxis(node, x, 0, depth) : x, tables, positions_of(x),
                 node.Bool("interleaved", false));
  if (depth > 0) y = ConcatLastAxis(node, {y, SliceLastAxis(node, x, depth, kEnd)});
  const Var merged = node.Emit("reshape2", {y}, {}, {{"shape", node.ShapeOf(moved)}});
  return node.Return(node.Emit("move_axis", {merged}, {{"from", -2}, {"to", 1}}));
}

// How many elements of a head the tables turn, as a list of one.
Var TurnedDepth(OnnxNode& node, const Vars& tables) {
  return node.Mul(SliceLastAxis(node, node.ShapeOf(tables[0]), -1, kEnd), node.Int64Scalar(2));
}

}  // namespace

Var RotateLeading(OnnxNode& node, const Var& x, const Vars& tables, const Var& positions,
                  bool interleaved) {
  const Var depth = TurnedDepth(node, tables);
  const Var leading =
      node.Emit("slice", {x}, {{"axes", Ints{3}}, {"starts", Ints{0}}}, {{"ends", depth}});
  const Var rest =
      node.Emit("slice", {x}, {{"axes", Ints{3}}, {"ends", Ints{kEnd}}}, {{"starts", depth}});
  return ConcatLastAxis(node, {Rotate(node, leading, tables, positions, interleaved), rest});
}

absl::Status ConvertRotaryEmbedding(OnnxNode& node) {
  return ReturnRotated(
      node, {node.Input(1), node.Input(2)}, [&](const Var& x) { return SplitHeads(node, x); },
      [&](const Var& /*x*/) { return node.OptionalInput(3); });
}

absl::Status ConvertMicrosoftRotaryEmbedding(OnnxNode& node) {
  if (node.Float("scale", 1) != 1 || node.Bool("is_packed_batching", false)) {
    return Unimplemented("attribute 'scale' or 'is_packed_batching'");
  }
  const Vars tables = {node.Input(2), node.Input(3)};
  const auto split = [&](const Var& x) {
    if (node.Int("num_heads", 0) > 0) return SplitHeads(node, x);
    const Var sizes = ConcatLastAxis(node, {node.Int64List({0, 0, -1}), TurnedDepth(node, tables)});
    return node.Emit("reshape2", {x}, {}, {{"shape", sizes}});
  };
  // There is a position for each token, or only that of the first.
  const auto positions_of = [&](const Var& x) {
    const auto steps = [&](const Var& var, int64_t axis) {
      const Var count = node.Emit("take", {node.ShapeOf(var), node.Int64Scalar(axis)});
      return node.Emit("range", {node.Int64Scalar(0), count, node.Int64Scalar(1)});
    };
    const Var given = node.Reshape(node.Input(1), {0, -1});
    return node.Add(given, node.Emit("elementwise_sub", {steps(x, 1), steps(given, 1)}));
  };
  return ReturnRotated(node, tables, split, positions_of);
}

}  // namespace opserve::onnx_import
