// Ops that make a constant, or pass a tensor on.

#include "core/formats/onnx/converter.h"

namespace opserve::onnx_import {
namespace {

absl::Status ConvertConstant(OnnxNode& node) {
  for (const char* name : {"value", "sparse_value"}) {
    if (node.HasAttr(name)) return node.Return(node.Constant(node.TensorAttr(name)));
  }
  for (const char* name : {"value_int", "value_ints", "value_float", "value_floats"}) {
    if (node.HasAttr(name)) return node.Return(node.AttrOrInput(name, 0));
  }
  if (node.HasAttr("value_string") || node.HasAttr("value_strings")) {
    return Unimplemented("dtype string");
  }
  return InvalidArgument("attribute 'value' is missing");
}

// ONNX does not define the cast of a float that is out of range for an 8-bit or 16-bit integer.
// ONNX Runtime, NumPy and PyTorch wrap it around, so we cast through int32, which does the same.
Var CastSource(OnnxNode& node, std::optional<DType> to) {
  const Var x = node.Input(0);
  const bool is_short =
      to == DType::kInt8 || to == DType::kUInt8 || to == DType::kInt16 || to == DType::kUInt16;
  const bool wraps = is_short && IsFloat(node.KnownDType(x).value_or(DType::kFloat32));
  return wraps ? node.Cast(x, DType::kInt32) : x;
}

// `saturate` and `round_mode` concern 8-bit floats alone.
absl::Status ConvertCast(OnnxNode& node) {
  node.Ignore({"saturate", "round_mode"});
  const DType to = node.DTypeAttr("to");
  return node.Return(node.Cast(CastSource(node, to), to));
}

absl::Status ConvertCastLike(OnnxNode& node) {
  node.Ignore({"saturate", "round_mode"});
  const Var like = node.Input(1);
  return node.Return(node.CastLike(CastSource(node, node.KnownDType(like)), like));
}

absl::Status ConvertDropout(OnnxNode& node) {
  node.Ignore({"ratio", "seed"});
  const Var ratio = node.OptionalInput(1);
  const Vars results = node.EmitAll("inference_dropout", {node.Input(0)}, {},
                                    {{"ratio", ratio}, {"training", node.OptionalInput(2)}});
  node.SetOutput(0, node.HasInput(2) ? results[0] : node.Input(0));
  if (node.HasOutput(1)) {
    node.SetOutput(1, node.opset() < 10 ? node.CastLike(results[1], node.Input(0)) : results[1]);
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterBasicConverters(ConverterTable& table) {
  table["Constant"] = ConvertConstant;
  table["Identity"] = [](OnnxNode& node) { return node.Return(node.Input(0)); };
  // Values of type optional are refused, so these ops see only tensors and absent inputs.
  table["OptionalGetElement"] = table["Identity"];
  table["OptionalHasElement"] = [](OnnxNode& node) {
    return node.Return(node.Scalar(node.OptionalInput(0).empty() ? 0 : 1, DType::kBool));
  };
  table["Cast"] = ConvertCast;
  table["CastLike"] = ConvertCastLike;
  table["Dropout"] = ConvertDropout;
}

}  // namespace opserve::onnx_import
