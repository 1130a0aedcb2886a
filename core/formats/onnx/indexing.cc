// ONNX's ops that make, reshape, move and pick elements.

#include <limits>

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {
namespace {

Var Flatten(OnnxNode& node, const Var& var) {
  return node.Emit("reshape2", {var}, {{"shape", Ints{-1}}});
}

absl::Status ConvertShape(OnnxNode& node) {
  const Var shape = node.Emit("shape", {node.Input(0)}, {{"dtype", PaddleNumber(DType::kInt64)}});
  if (!node.HasAttr("start") && !node.HasAttr("end")) return node.Return(shape);
  const int64_t end = node.Int("end", std::numeric_limits<int64_t>::max());
  return node.Return(
      node.Emit("slice", {shape}, {{"starts", Ints{node.Int("start", 0)}}, {"ends", Ints{end}}}));
}

absl::Status ConvertReshape(OnnxNode& node) {
  return node.Return(node.Emit("reshape2", {node.Input(0)},
                               {{"allow_zero", node.Bool("allowzero", false)}},
                               {{"shape", node.Input(1)}}));
}

absl::Status ConvertSqueeze(OnnxNode& node) {
  return node.Return(
      node.Emit("squeeze2", {node.Input(0)}, {}, {{"axes", node.AttrOrInput("axes", 1)}}));
}

absl::Status ConvertUnsqueeze(OnnxNode& node) {
  const Var axes = node.AttrOrInput("axes", 1);
  if (axes.empty()) return InvalidArgument("'axes' is missing");
  return node.Return(
      node.Emit("unsqueeze2", {node.Input(0)}, {{"axes_of_output", true}}, {{"axes", axes}}));
}

absl::Status ConvertTranspose(OnnxNode& node) {
  return node.Return(
      node.Emit("transpose2", {node.Input(0)}, {{"axis", node.IntList("perm", {})}}));
}

absl::Status ConvertConcat(OnnxNode& node) {
  return node.Return(node.Emit("concat", node.Inputs(), {{"axis", node.Int("axis")}}));
}

absl::Status ConvertSplit(OnnxNode& node) {
  const size_t pieces = node.output_count();
  const Attributes attrs = {{"axis", node.Int("axis", 0)},
                            {"num", node.Int("num_outputs", static_cast<int64_t>(pieces))},
                            {"uneven", node.opset() >= 18}};
  return node.ReturnAll(node.EmitAll("split", {node.Input(0)}, attrs,
                                     {{"sections", node.AttrOrInput("split", 1)}}, pieces));
}

absl::Status ConvertSlice(OnnxNode& node) {
  const TensorAttrs bounds = {{"starts", node.AttrOrInput("starts", 1)},
                              {"ends", node.AttrOrInput("ends", 2)},
                              {"axes", node.AttrOrInput("axes", 3)},
                              {"strides", node.OptionalInput(4)}};
  if (bounds[0].second.empty()) return InvalidArgument("'starts' is missing");
  return node.Return(node.Emit("strided_slice", {node.Input(0)}, {{"dialect", "onnx"}}, bounds));
}

absl::Status ConvertExpand(OnnxNode& node) {
  return node.Return(
      node.Emit("expand_v2", {node.Input(0)}, {{"two_way", true}}, {{"shape", node.Input(1)}}));
}

absl::Status ConvertTile(OnnxNode& node) {
  return node.Return(node.Emit("tile", {node.Input(0)}, {}, {{"repeat_times", node.Input(1)}}));
}

absl::Status ConvertPad(OnnxNode& node) {
  std::string mode = node.String("mode", "constant");
  if (mode == "edge") mode = "replicate";
  if (mode == "wrap") mode = "circular";
  return node.Return(
      node.Emit("pad", {node.Input(0), node.OptionalInput(2)},
                {{"mode", mode}, {"by_side", true}, {"pad_value", node.Float("value", 0)}},
                {{"paddings", node.AttrOrInput("pads", 1)}, {"axes", node.OptionalInput(3)}}));
}

absl::Status ConvertConstantOfShape(OnnxNode& node) {
  Attributes attrs;
  if (const Tensor value = node.TensorAttr("value")) {
    if (value.type().elements() != 1) {
      return InvalidArgument("attribute 'value' must hold one value, not ", ToString(value.type()));
    }
    attrs = {{"dtype", PaddleNumber(value.type().dtype)}, {"value", value.FloatAt(0)}};
    if (!IsFloat(value.type().dtype)) attrs.Set("str_value", absl::StrCat(value.IntAt(0)));
  }
  return node.Return(node.Emit("fill_constant", {}, attrs, {{"shape", node.Input(0)}}));
}

absl::Status ConvertRange(OnnxNode& node) {
  node.Ignore({"stash_type"});  // Each element is computed in float64.
  return node.Return(node.Emit("range", {node.Input(0), node.Input(1), node.Input(2)}));
}

absl::Status ConvertEyeLike(OnnxNode& node) {
  const Var eye = node.Emit("eye_like", {node.Input(0)}, {{"diagonal", node.Int("k", 0)}});
  return node.Return(node.HasAttr("dtype") ? node.Cast(eye, node.DTypeAttr("dtype")) : eye);
}

absl::Status ConvertTrilu(OnnxNode& node) {
  return node.Return(node.Emit("tril_triu", {node.Input(0)}, {{"lower", !node.Bool("upper", true)}},
                               {{"diagonal", node.OptionalInput(1)}}));
}

absl::Status ConvertOneHot(OnnxNode& node) {
  const Var hot = node.Emit("one_hot_v2", {node.Cast(node.Input(0), DType::kInt64)},
                            {{"axis", node.Int("axis", -1)},
                             {"dtype", PaddleNumber(DType::kInt32)},
                             {"allow_out_of_range", true},
                             {"allow_negative", true}},
                            {{"depth", node.Cast(node.Input(1), DType::kInt64)}});
  return node.Return(node.Emit("take", {node.Input(2), hot}));
}

absl::Status ConvertGatherNd(OnnxNode& node) {
  return node.Return(node.Emit("gather_nd", {node.Input(0), node.Input(1)},
                               {{"batch_dims", node.Int("batch_dims", 0)}}));
}

std::string ReductionOf(OnnxNode& node) {
  const std::string name = node.String("reduction", "none");
  if (name == "max" || name == "min") return "a" + name;
  return name == "none" ? "assign" : name;
}

absl::Status ConvertScatterElements(OnnxNode& node) {
  return node.Return(node.Emit("put_along_axis", {node.Input(0), node.Input(1), node.Input(2)},
                               {{"Axis", node.Int("axis", 0)}, {"Reduce", ReductionOf(node)}}));
}

absl::Status ConvertScatterNd(OnnxNode& node) {
  return node.Return(node.Emit("scatter_nd_add", {node.Input(0), node.Input(1), node.Input(2)},
                               {{"reduction", ReductionOf(node)}}));
}

absl::Status ConvertTensorScatter(OnnxNode& node) {
  const std::string mode = node.String("mode", "linear");
  if (mode != "linear" && mode != "circular") return Unimplemented("mode ", Quote(mode));
  return node.Return(node.Emit("tensor_scatter",
                               {node.Input(0), node.Input(1), node.OptionalInput(2)},
                               {{"axis", node.Int("axis", -2)}, {"circular", mode == "circular"}}));
}

absl::Status ConvertNonZero(OnnxNode& node) {
  return node.Return(node.Emit("transpose2", {node.Emit("where_index", {node.Input(0)})}));
}

absl::Status ConvertCompress(OnnxNode& node) {
  const Var kept = Flatten(node, node.Emit("where_index", {Flatten(node, node.Input(1))}));
  const Var data = node.HasAttr("axis") ? node.Input(0) : Flatten(node, node.Input(0));
  return node.Return(node.Emit("take", {data, kept}, {{"axis", node.Int("axis", 0)}}));
}

absl::Status ConvertUnique(OnnxNode& node) {
  Attributes attrs = {{"is_sorted", node.Bool("sorted", true)}};
  if (node.HasAttr("axis")) attrs.Set("axis", Ints{node.Int("axis")});
  return node.ReturnAll(node.EmitAll("unique", {node.Input(0)}, attrs));
}

absl::Status ConvertReverseSequence(OnnxNode& node) {
  const int64_t time = node.Int("time_axis", 0);
  const int64_t batch = node.Int("batch_axis", 1);
  if ((time != 0 && time != 1) || batch != 1 - time) {
    return OutOfRange(
        "attributes 'time_axis' and 'batch_axis' must be 0 and 1 in either order, not ", time,
        " and ", batch);
  }
  return node.Return(
      node.Emit("reverse_sequence", {node.Input(0), node.Input(1)}, {{"time_major", time == 0}}));
}

Converter BlockMove(const char* op) {
  return [op](OnnxNode& node) {
    return node.Return(
        node.Emit(op, {node.Input(0)},
                  {{"block_size", node.Int("blocksize")}, {"mode", node.String("mode", "DCR")}}));
  };
}

}  // namespace

void RegisterIndexingConverters(ConverterTable& table) {
  table.insert({
      {"Compress", ConvertCompress},
      {"Concat", ConvertConcat},
      {"ConstantOfShape", ConvertConstantOfShape},
      {"DepthToSpace", BlockMove("channels_to_space")},
      {"Expand", ConvertExpand},
      {"EyeLike", ConvertEyeLike},
      {"Flatten", Rename("flatten2", {}, {{"axis", "axis"}})},
      {"Gather", Rename("take", {}, {{"axis", "axis"}})},
      {"GatherElements", Rename("take_along_axis", {}, {{"axis", "Axis"}})},
      {"GatherND", ConvertGatherNd},
      {"NonZero", ConvertNonZero},
      {"OneHot", ConvertOneHot},
      {"Pad", ConvertPad},
      {"Range", ConvertRange},
      {"Reshape", ConvertReshape},
      {"ReverseSequence", ConvertReverseSequence},
      {"Scatter", ConvertScatterElements},
      {"ScatterElements", ConvertScatterElements},
      {"ScatterND", ConvertScatterNd},
      {"Shape", ConvertShape},
      {"Size", Rename("size")},
      {"Slice", ConvertSlice},
      {"SpaceToDepth", BlockMove("space_to_channels")},
      {"Split", ConvertSplit},
      {"Squeeze", ConvertSqueeze},
      {"TensorScatter", ConvertTensorScatter},
      {"Tile", ConvertTile},
      {"Transpose", ConvertTranspose},
      {"Trilu", ConvertTrilu},
      {"Unique", ConvertUnique},
      {"Unsqueeze", ConvertUnsqueeze},
  });
}

}  // namespace opserve::onnx_import
