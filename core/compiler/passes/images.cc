// Rules that merge padding into a convolution, and turn a mean over pixels into pooling.

#include <algorithm>

#include "core/compiler/passes/matching.h"
#include "core/compiler/passes/non_finite.h"
#include "core/compiler/passes/rewrite_rules.h"
#include "core/ops/channels_last.h"

namespace opserve {
namespace {

bool TransposesBy(const TypedNode* node, std::span<const int64_t> order) {
  return node != nullptr && IsOp(*node, "transpose2") &&
         std::ranges::equal(node->problem.attrs.IntList("axis"), order);
}

// If the node reduces over all pixels of an image, returns that image. Otherwise returns kNoValue.
ValueId ReducedImage(const Rewriter& graph, const TypedNode& node) {
  const Ints& axes = node.problem.attrs.IntList("dim");
  const Dim outer = ProductBefore(node.problem.input().shape, axes.front());
  const Dim inner = ProductAfter(node.problem.input().shape, axes.back());
  ValueId source = PeelReshapes(graph, node.inputs[0]);
  const TypedNode* const before = graph.Producer(source);
  if (before == nullptr) return kNoValue;
  if (TransposesBy(before, kNchwToNhwc)) {
    const Dims& image = before->problem.input().shape;
    return AlwaysEqual(outer, image[0]) && AlwaysEqual(inner, image[1]) ? before->inputs[0]
                                                                        : kNoValue;
  }
  // The model may take the mean over height and width with two separate ops.
  if (graph.SoleProducer(source, "reduce_mean") != nullptr &&
      before->problem.attrs.IntList("dim").front() >= 2) {
    source = before->inputs[0];
  }
  const Dims image = graph.ShapeOf(source);
  const bool per_channel =
      image.size() == 4 && AlwaysEqual(outer, image[0] * image[1]) && AlwaysEqual(inner, 1);
  return per_channel ? source : kNoValue;
}

}  // namespace

Values FoldPadIntoConv(Rewriter& graph, const TypedNode& node) {
  if (!IsOp(node, "conv2d")) return {};
  const TypedNode* const producer = graph.SoleProducer(node.inputs[0]);
  const bool channels_last = TransposesBy(producer, kNhwcToNchw);
  const TypedNode* const pad =
      graph.SoleProducer(channels_last ? producer->inputs[0] : node.inputs[0], "pad");
  if (pad == nullptr || pad->problem.attrs.String("mode") != "constant" ||
      graph.ScalarOf(pad->inputs[1]) != 0 || pad->problem.HasEmptyOperand() ||
      HasNonFinite(graph.ConstantOf(node.inputs[1]))) {
    return {};
  }
  Values inputs = node.inputs;
  inputs[0] = pad->inputs[0];
  Dims before = pad->problem.attrs.SizeList("before");
  if (channels_last) {
    inputs[0] = graph.Transpose(inputs[0], {0, 3, 1, 2});
    before = Permute(before, kNhwcToNchw);
  }
  const Dims from = graph.ShapeOf(inputs[0]);
  const Dims& to = node.problem.input().shape;
  if (from.size() != 4 || from[0] != to[0] || from[1] != to[1]) return {};
  Attributes attrs = node.problem.attrs;
  Dims paddings = attrs.SizeList("paddings");
  for (size_t i = 0; i < 2; ++i) {
    paddings[2 * i] += before[2 + i];
    paddings[2 * i + 1] += to[2 + i] - from[2 + i] - before[2 + i];
  }
  attrs.SetSizeList("paddings", paddings);
  return {graph.Emit("conv2d", inputs, attrs)};
}

Values ReplaceMeanWithPool(Rewriter& graph, const TypedNode& node) {
  if (!IsOp(node, "reduce_mean") || !IsFloat(node.problem.dtype())) return {};
  const ValueId image = ReducedImage(graph, node);
  if (image == kNoValue) return {};
  const ValueId means =
      graph.Emit("pool2d", {image}, {{"pooling_type", "avg"}, {"global_pooling", true}});
  return {graph.Reshape(means, node.problem.output().shape)};
}

}  // namespace opserve
