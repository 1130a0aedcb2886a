#include "core/ops/quantized_products.h"

#include <algorithm>
#include <utility>

#include "core/base/numbers.h"
#include "core/ops/ops.h"
#include "core/ops/quantization.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

// Gives a slot of one value, or of one for each column, the shape of a list.
absl::Status ResolveList(OpContext& op, std::string_view slot, DType dtype, Dim columns) {
  if (!op.Has(slot)) return absl::OkStatus();
  const SymbolicType type = op.Type(slot);
  if (type.dtype != dtype || (type.elements() != 1 && type.elements() != columns)) {
    return InvalidArgument("input ", slot, " is ", ToString(type), ", but must hold 1 or ", columns,
                           " values of ", Name(dtype));
  }
  op.SetInput(slot, op.Reshape(op.Input(slot), {type.elements()}));
  return absl::OkStatus();
}

absl::Status InferQuantizedMatmul(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Y", 2));
  Dims shape = op.Type("X").shape;
  const Dims y = op.Type("Y").shape;
  if (shape.size() < 2 || shape.back() != y[0]) {
    return InvalidArgument("input X has shape ", ToString(shape), ", but must have rows of ", y[0]);
  }
  shape.back() = y[1];
  ABSL_ASSIGN_OR_RETURN(const DType dtype, ResolveQuantizedSums(op, "X", "Y", y[1]));
  ABSL_RETURN_IF_ERROR(CheckWork({y[0]}, shape));
  op.AddOutput({dtype, shape});
  return absl::OkStatus();
}

absl::Status InferBlockwiseMatmul(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectBytes(op, "Y"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Y", 2));
  const Attributes& attrs = op.attrs();
  if (attrs.Int("bits") != 4 && (attrs.Int("bits") != 8 || attrs.Bool("packed"))) {
    return InvalidArgument("attribute 'bits' is ", attrs.Int("bits"),
                           ": it must be 4, or 8 without attribute 'packed'");
  }
  const SymbolicType x = op.Type("X");
  if (x.rank() == 0) return InvalidArgument("input X must not be a scalar");
  Dims y = op.Type("Y").shape;
  if (attrs.Bool("packed")) y[1] *= 2;
  if (attrs.Bool("trans_y")) std::swap(y[0], y[1]);
  const Dim blocks = CeilDiv(x.shape.back(), attrs.Int("block_size"));
  if (y[0] < x.shape.back() || y[0] > blocks * attrs.Int("block_size")) {
    return InvalidArgument("X has ", x.shape.back(), " columns but Y has ", y[0], " rows");
  }
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Scale", {blocks, y[1]}));
  if (op.Type("ZeroPoint").rank() > 0) {
    ABSL_RETURN_IF_ERROR(ExpectShape(op, "ZeroPoint", {blocks, y[1]}));
  }
  for (const char* slot : {"X", "Scale", "ZeroPoint"}) {
    op.SetInput(slot, Cast(op, op.Input(slot), DType::kFloat32));
  }
  Dims shape = PadToRank(x.shape, 2);
  op.SetInput("X", op.Reshape(op.Input("X"), shape));
  shape.back() = y[1];
  ABSL_RETURN_IF_ERROR(CheckWork({y[0]}, shape));
  op.AddOutput({DType::kFloat32, shape});
  if (x.rank() == 1) shape = {y[1]};
  op.Replace(Cast(op, op.Reshape(op.TakeResult(), shape), x.dtype));
  return absl::OkStatus();
}

double DepthOf(const Problem& problem) { return static_cast<double>(problem.input().shape.back()); }

// Spreads the sums of random bytes over most of a byte's range.
ValueRange SpreadingScales(const Problem& problem, const Shape& /*input*/) {
  return {1, 8, ValueRange::Weights(problem.schema->products_per_output()(problem)).step * 0x1p12};
}

}  // namespace

QuantizedParams::QuantizedParams(const Problem& problem)
    : bias(problem.Find("SumBias")),
      scale(problem.Find("Scale")),
      out_zero(problem.Find("OutZeroPoint")),
      scale_by_column(scale >= 0 && problem.input(scale).elements() > 1),
      low(static_cast<int>(problem.attrs.Int("low"))),
      high(static_cast<int>(problem.attrs.Int("high"))) {}

BlockwiseParams::BlockwiseParams(const Problem& problem)
    : rows(ProductBefore(problem.input().shape, problem.input().rank() - 1)),
      depth(problem.input().shape.back()),
      columns(problem.output().shape.back()),
      block(problem.attrs.Int("block_size")),
      bits(static_cast<int>(problem.attrs.Int("bits"))),
      packed(problem.attrs.Bool("packed")),
      is_signed(problem.input(1).dtype == DType::kInt8),
      one_zero(problem.input(3).rank() == 0),
      row_stride(problem.input(1).shape[1] * (packed ? 2 : 1)),
      column_stride(1) {
  if (problem.attrs.Bool("trans_y")) std::swap(row_stride, column_stride);
}

OpSchema WithQuantizedSums(OpSchema schema) {
  return WithByteRange(std::move(schema))
      .Input("XZeroPoint", "One value of the first factor's dtype.")
      .Input("YZeroPoint", "Of the weights' dtype: one value, or one per output channel.")
      .Input("SumBias", "int32, one per output channel, added to the sums.", kOptional)
      .Input("Scale", "float32, one or one per output channel. It makes the result float32.",
             kOptional)
      .Input("OutZeroPoint",
             "One int8 or uint8. The scaled result is rounded, added to this, and has its dtype.",
             kOptional)
      .TestIntegers({"SumBias"}, Always({-30000, 30000}))
      .TestFloats({"Scale"}, SpreadingScales)
      .BitExactIf([](const Problem& problem) { return problem.epilogue.empty(); });
}

absl::StatusOr<DType> ResolveQuantizedSums(OpContext& op, std::string_view x, std::string_view y,
                                           Dim columns) {
  for (const std::string_view slot : {x, y}) ABSL_RETURN_IF_ERROR(ExpectBytes(op, slot));
  ABSL_RETURN_IF_ERROR(ResolveList(op, "XZeroPoint", op.Type(x).dtype, 1));
  ABSL_RETURN_IF_ERROR(ResolveList(op, "YZeroPoint", op.Type(y).dtype, columns));
  ABSL_RETURN_IF_ERROR(ResolveList(op, "SumBias", DType::kInt32, columns));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "SumBias", {columns}));
  ABSL_RETURN_IF_ERROR(ResolveList(op, "Scale", DType::kFloat32, columns));
  if (!op.Has("OutZeroPoint")) return op.Has("Scale") ? DType::kFloat32 : DType::kInt32;
  if (!op.Has("Scale")) return InvalidArgument("input OutZeroPoint needs input Scale");
  ABSL_RETURN_IF_ERROR(ExpectBytes(op, "OutZeroPoint"));
  const DType dtype = op.Type("OutZeroPoint").dtype;
  ABSL_RETURN_IF_ERROR(ResolveList(op, "OutZeroPoint", dtype, 1));
  ABSL_RETURN_IF_ERROR(ResolveByteRange(op, dtype));
  return dtype;
}

absl::Status RegisterQuantizedProductOps(OpRegistry& registry) {
  return registry.AddAll({
      WithQuantizedSums(OpSchema("quantized_matmul")
                            .Input("X", "int8 or uint8 rows, with two or more dimensions.")
                            .Input("Y", "An int8 or uint8 matrix of weights."))
          .Doc("The exact product of X - XZeroPoint and Y - YZeroPoint, scaled and quantised.")
          .Output("Out", "int32, float32 or bytes.")
          .SumsProducts(DepthOf)
          .Tunable("matmul")
          .Infer(InferQuantizedMatmul),
      OpSchema("blockwise_matmul")
          .Doc("X times the weights (Y - ZeroPoint) * Scale, in float32. The weights stay narrow.")
          .Input("X", "Floats.")
          .Input("Y", "int8 or uint8 [depth, columns]. The depth may be padded to whole blocks.")
          .Input("Scale", "[blocks, columns].")
          .Input("ZeroPoint", "A scalar, or [blocks, columns], of any dtype.")
          .Output("Out", "Of X's dtype.")
          .Attr(IntAttr("block_size", "How many rows of Y share a scale.")
                    .GreaterThan(0)
                    .AtMost(kMaxElements))
          .Attr(IntAttr("bits", "How many low bits of each weight count: 4 or 8.").Default(8))
          .Attr(BoolAttr("packed",
                         "Each byte holds two weights of Y's last dimension, the first in its low "
                         "bits.")
                    .Default(false))
          .Attr(BoolAttr("trans_y", "Y is [columns, depth].").Default(false))
          .TestFloats({"Scale"}, Always({-8, 8, 0x1p-10}))
          .TestFloats({"ZeroPoint"}, Always({0, 15}))
          .SumsProducts(DepthOf)
          .Tunable("matmul")
          .Infer(InferBlockwiseMatmul),
  });
}

}  // namespace opserve
