// ONNX Runtime's three attention ops, on our `attention`.

#include <algorithm>

#include "core/formats/onnx/converter.h"
#include "core/formats/onnx/rotary.h"

namespace opserve::onnx_import {
namespace {

Var SizeOf(OnnxNode& node, const Var& x, int64_t axis) {
  return node.Emit("take", {node.ShapeOf(x), node.Int64Scalar(axis)});
}

Var SplitHeads(OnnxNode& node, const Var& x, int64_t heads) {
  return node.Reshape(x, {0, 0, heads, -1});
}

Var HeadsFirst(OnnxNode& node, const Var& x) {
  return node.Emit("transpose2", {x}, {{"axis", Ints{0, 2, 1, 3}}});
}

// Takes Q as [batch, positions, heads, depth], and K and V with their heads first.
Var Attend(OnnxNode& node, Var q, const Var& k, const Var& v, const Var& mask, const Var& lengths,
           bool causal) {
  const double scale = node.Float("scale", 0);
  if (scale == 0) {
    const Var depth = node.Cast(SizeOf(node, q, 3), DType::kFloat32);
    q = node.Mul(q, node.CastLike(node.Emit("rsqrt", {depth}), q));
  }
  const Var y =
      node.Emit("attention", {q, HeadsFirst(node, k), HeadsFirst(node, v), mask, "", lengths},
                {{"scale", scale == 0 ? 1 : scale}, {"causal", causal}});
  return node.Reshape(y, {0, 0, -1});
}

// The sum of the padding mask at one input and the bias at another. Either may be absent.
Var MaskOf(OnnxNode& node, size_t padding, size_t bias, const Var& k) {
  const double filter = node.Float("mask_filter_value", -10000);
  if (!node.HasInput(padding)) return node.OptionalInput(bias);
  return node.Add(node.Emit("padding_mask", {node.Input(padding), k}, {{"value", filter}}),
                  node.OptionalInput(bias));
}

absl::Status RefuseIfSet(OnnxNode& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (node.Float(name, 0) != 0) return Unimplemented("attribute ", Quote(name));
  }
  return absl::OkStatus();
}

absl::Status ConvertAttention(OnnxNode& node) {
  ABSL_RETURN_IF_ERROR(RefuseIfSet(node, {"do_rotary", "past_present_share_buffer"}));
  const Var projected =
      node.Add(node.Emit("matmul_v2", {node.Input(0), node.Input(1)}), node.OptionalInput(2));
  const Ints widths = node.IntList("qkv_hidden_sizes", {});
  Vars parts =
      node.EmitAll("split", {projected},
                   {{"axis", 2}, {"sections", widths}, {"num", widths.empty() ? 3 : 0}}, {}, 3);
  for (Var& part : parts) part = SplitHeads(node, part, node.Int("num_heads"));
  Vars cache = {HeadsFirst(node, parts[1]), HeadsFirst(node, parts[2])};
  for (int64_t i = 0; i < 2 && node.HasInput(4); ++i) {
    const Var past = node.Emit("take", {node.Input(4), node.Int64Scalar(i)});
    cache[i] = node.Emit("concat", {past, cache[i]}, {{"axis", 2}});
  }
  if (node.HasOutput(1)) node.SetOutput(1, node.Emit("stack", cache));
  return node.Return(Attend(node, parts[0], cache[0], cache[1], MaskOf(node, 3, 5, cache[0]), "",
                            node.Bool("unidirectional", false)));
}

absl::Status ConvertMultiHeadAttention(OnnxNode& node) {
  if (!node.HasInput(2)) return Unimplemented("packed inputs");
  const int64_t heads = node.Int("num_heads");
  const Var q = node.Input(0);
  Vars biases(3);
  if (node.HasInput(3)) {
    const Var width = node.Reshape(SizeOf(node, q, 2), {1});
    const Var sections = node.Emit("concat", {width, width, node.Int64List({-1})});
    biases = node.EmitAll("split", {node.Input(3)}, {}, {{"sections", sections}}, 3);
  }
  Vars cache;
  for (const size_t input : {1, 2}) {
    Var x = node.Emit("heads_first", {node.Input(input), biases[input]}, {{"heads", heads}});
    if (node.HasInput(input + 5))
      x = node.Emit("concat", {node.Input(input + 5), x}, {{"axis", 2}});
    node.SetOutput(input, cache.emplace_back(x));
  }
  return node.Return(Attend(node, SplitHeads(node, node.Add(q, biases[0]), heads), cache[0],
                            cache[1], MaskOf(node, 4, 5, cache[0]), "",
                            node.Bool("unidirectional", false)));
}

// A cache may be longer than its samples, and each sample has its own length.
Var WriteToCache(OnnxNode& node, const Var& past, const Var& x, const Var& starts) {
  if (past.empty()) return x;
  const Var total = node.Reshape(node.Cast(node.Input(6), DType::kInt64), {1});
  const Var missing = node.Emit("elementwise_sub", {total, SizeOf(node, past, 2)});
  const Var added = node.Emit("elementwise_max", {missing, node.Int64Scalar(0)});
  const Var longer = node.Emit("pad", {past}, {{"axes", Ints{2}}},
                               {{"paddings", node.Emit("concat", {node.Int64List({0}), added})}});
  return node.Emit("tensor_scatter", {longer, x, starts});
}

absl::Status ConvertGroupQueryAttention(OnnxNode& node) {
  ABSL_RETURN_IF_ERROR(RefuseIfSet(node, {"softcap", "qk_output"}));
  if (node.Int("local_window_size", -1) > 0) return Unimplemented("attribute 'local_window_size'");
  if (node.Int("smooth_softmax", 0) > 0) return Unimplemented("attribute 'smooth_softmax'");
  const int64_t heads = node.Int("num_heads");
  const int64_t shared = node.Int("kv_num_heads");
  if (std::min(heads, shared) < 1 || std::max(heads, shared) > kMaxElements) {
    return InvalidArgument("attributes 'num_heads' and 'kv_num_heads' are ", heads, " and ",
                           shared);
  }
  Vars parts =
      node.HasInput(1)
          ? Vars{SplitHeads(node, node.Input(0), heads), SplitHeads(node, node.Input(1), shared),
                 SplitHeads(node, node.Input(2), shared)}
          : node.EmitAll("split", {SplitHeads(node, node.Input(0), heads + 2 * shared)},
                         {{"axis", 2}, {"sections", Ints{heads, shared, shared}}}, {}, 3);
  const Var count = SizeOf(node, node.Input(0), 1);
  const Var last = node.Reshape(node.Cast(node.Input(5), DType::kInt64), {-1});
  // A first prompt that is shorter than its row is padded at its end.
  const Var starts =
      node.Emit("elementwise_max",
                {node.Emit("elementwise_sub", {node.Add(last, node.Int64Scalar(1)), count}),
                 node.Int64Scalar(0)});
  const bool interleaved = node.Bool("rotary_interleaved", false);
  const Vars tables = {node.OptionalInput(7), node.OptionalInput(8)};
  if (node.Bool("do_rotary", false)) {
    const Var steps = node.Emit("range", {node.Int64Scalar(0), count, node.Int64Scalar(1)});
    const Var positions =
        node.HasInput(9) ? node.Input(9) : node.Add(node.Reshape(starts, {-1, 1}), steps);
    for (const size_t i : {0, 1})
      parts[i] = RotateLeading(node, parts[i], tables, positions, interleaved);
  }
  Vars cache;
  for (const size_t i : {1, 2}) {
    cache.push_back(
        WriteToCache(node, node.OptionalInput(i + 2), HeadsFirst(node, parts[i]), starts));
    node.SetOutput(i, cache.back());
  }
  node.OptionalInput(6);
  return node.Return(Attend(node, parts[0], cache[0], cache[1], node.OptionalInput(10),
                            node.Cast(node.Add(starts, count), DType::kInt32), /*causal=*/true));
}

}  // namespace

void RegisterFusedAttentionConverters(ConverterTable& table) {
  table["com.microsoft.Attention"] = ConvertAttention;
  table["com.microsoft.GroupQueryAttention"] = ConvertGroupQueryAttention;
  table["com.microsoft.MultiHeadAttention"] = ConvertMultiHeadAttention;
}

}  // namespace opserve::onnx_import
