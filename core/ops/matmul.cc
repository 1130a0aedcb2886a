#include "core/ops/matmul.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

template <typename List>
List SwapLastTwo(List values, bool swap) {
  if (swap) std::swap(values[values.size() - 2], values.back());
  return values;
}

MatmulParams::Factor FactorOf(const Shape& stored, bool transposed) {
  return {SwapLastTwo(stored, transposed), SwapLastTwo(RowMajorStrides(stored), transposed)};
}

absl::Status InferProduct(OpContext& op) {
  const SymbolicType x = op.Type("X");
  const SymbolicType y = op.Type("Y");
  if (x.rank() == 0 || y.rank() == 0) return InvalidArgument("X and Y must not be scalars");
  // A vector is a row on the left and a column on the right, whatever the flags say.
  if (x.rank() == 1) op.attrs().Set("trans_x", false);
  if (y.rank() == 1) op.attrs().Set("trans_y", false);
  const int64_t rank = std::max({x.rank(), y.rank(), int64_t{2}});
  const Dims x_stored = PadToRank(x.shape, rank);
  const Dims y_stored = PadToRank(y.rank() == 1 ? Dims{y.shape[0], 1} : y.shape, rank);
  const Dims a = SwapLastTwo(x_stored, op.attrs().Bool("trans_x"));
  const Dims b = SwapLastTwo(y_stored, op.attrs().Bool("trans_y"));
  if (a[rank - 1] != b[rank - 2]) {
    return InvalidArgument("X has ", a[rank - 1], " columns but Y has ", b[rank - 2], " rows");
  }
  ABSL_ASSIGN_OR_RETURN(Dims shape,
                        Broadcast(Dims(a.begin(), a.end() - 2), Dims(b.begin(), b.end() - 2)));
  Dims result = shape;
  if (x.rank() > 1) result.push_back(a[rank - 2]);
  if (y.rank() > 1) result.push_back(b[rank - 1]);
  shape.insert(shape.end(), {a[rank - 2], b[rank - 1]});
  ABSL_RETURN_IF_ERROR(CheckWork({a[rank - 1]}, shape));
  op.SetInput("X", op.Reshape(op.Input("X"), x_stored));
  op.SetInput("Y", op.Reshape(op.Input("Y"), y_stored));
  op.AddOutput(x.WithShape(shape));
  op.Replace(op.Reshape(op.TakeResult(), result));
  return absl::OkStatus();
}

absl::Status InferMatmul(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  return InferProduct(op);
}

absl::Status InferNarrowMatmul(OpContext& op) {
  const DType weights = op.Type("Y").dtype;
  if (op.Type("X").dtype != DType::kFloat32 ||
      (weights != DType::kFloat16 && weights != DType::kBFloat16)) {
    return InvalidArgument("X must be float32 and Y float16 or bfloat16, not ",
                           Name(op.Type("X").dtype), " and ", Name(weights));
  }
  return InferProduct(op);
}

absl::Status InferLegacyMatmul(OpContext& op) {
  const ValueId product = op.Emit(
      "matmul_v2", {op.Input("X"), op.Input("Y")},
      {{"trans_x", op.attrs().Bool("transpose_X")}, {"trans_y", op.attrs().Bool("transpose_Y")}});
  op.Replace(op.Emit("scale", {product}, {{"scale", op.attrs().Float("alpha")}}));
  return absl::OkStatus();
}

// A tensor as a matrix whose rows are its first `attr` dimensions.
absl::StatusOr<ValueId> Flattened(OpContext& op, std::string_view slot, std::string_view attr) {
  const Dims shape = op.Type(slot).shape;
  const int64_t split = op.attrs().Int(attr);
  if (split >= std::ssize(shape)) {
    return OutOfRange("attribute ", Quote(attr), " is ", split, ", but input ", slot, " has only ",
                      shape.size(), " dimensions");
  }
  return op.Reshape(op.Input(slot), {ProductBefore(shape, split), ProductAfter(shape, split - 1)});
}

absl::Status InferMul(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const ValueId left, Flattened(op, "X", "x_num_col_dims"));
  ABSL_ASSIGN_OR_RETURN(const ValueId right, Flattened(op, "Y", "y_num_col_dims"));
  Dims shape = op.Type("X").shape;
  shape.resize(op.attrs().Int("x_num_col_dims"));
  const Dims y = op.Type("Y").shape;
  shape.insert(shape.end(), y.begin() + op.attrs().Int("y_num_col_dims"), y.end());
  op.Replace(op.Reshape(op.Emit("matmul_v2", {left, right}), shape));
  return absl::OkStatus();
}

ShapeRule ProductOfRanks(int64_t left_rank, std::string right, int64_t right_rank) {
  return [=, right = std::move(right)](OpContext& op) -> absl::Status {
    ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", left_rank));
    ABSL_RETURN_IF_ERROR(ExpectRank(op, right, right_rank));
    op.Replace(op.Emit("matmul_v2", {op.Input("X"), op.Input(right)}));
    return absl::OkStatus();
  };
}

absl::Status InferDot(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Y", op.Type("X").shape));
  op.Replace(op.EmitAll("einsum", {op.Input("X"), op.Input("Y")}, {{"equation", "...i,...i->..."}},
                        /*pieces=*/0)
                 .front());
  return absl::OkStatus();
}

absl::Status InferAddmm(OpContext& op) {
  for (const char* slot : {"X", "Y"}) ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 2));
  const Attributes& attrs = op.attrs();
  for (const char* name : {"Alpha", "Beta"}) {
    const double factor = attrs.Float(name);
    if (IsFloat(op.Type("X").dtype) || factor == std::trunc(factor)) continue;
    return Unimplemented("attribute ", Quote(name), " is ", factor, ", a fraction, on integers");
  }
  ValueId y = op.Emit("matmul_v2", {op.Input("X"), op.Input("Y")},
                      {{"trans_x", attrs.Bool("trans_x")}, {"trans_y", attrs.Bool("trans_y")}});
  y = op.Emit("scale", {y}, {{"scale", attrs.Float("Alpha")}});
  const Dims shape = op.Type(y).shape;
  if (op.Has("Input") && attrs.Float("Beta") != 0) {
    const ValueId addend = op.Emit("scale", {op.Input("Input")}, {{"scale", attrs.Float("Beta")}});
    y = op.Emit("elementwise_add", {y, addend});
  }
  if (op.Type(y).shape != shape) {
    return InvalidArgument("input Input does not broadcast to the product's ", ToString(shape));
  }
  op.Replace(y);
  return absl::OkStatus();
}

// An op that decomposes into matmul_v2.
OpSchema ProductOp(std::string name, std::string doc, std::string left_doc, std::string right,
                   std::string right_doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", std::move(left_doc))
      .Input(std::move(right), std::move(right_doc))
      .Output("Out", "The result, of X's dtype.")
      .Heavy();
}

OpSchema Matmul(std::string name, std::string right_doc = "Likewise, of X's dtype.") {
  return OpSchema(std::move(name))
      .Input("X", "A vector, a matrix or a batch of matrices.")
      .Input("Y", std::move(right_doc))
      .Output("Out", "The products. Batch dimensions broadcast.");
}

// For a product that has kernels of its own.
OpSchema Tuned(OpSchema schema) {
  return schema.Attr(BoolAttr("trans_x", "Swap X's last two dimensions first.").Default(false))
      .Attr(BoolAttr("trans_y", "Swap Y's last two dimensions first.").Default(false))
      .Properties(kMatrixProduct)
      .SumsProducts([](const Problem& problem) { return MatmulParams(problem).x.shape.back(); })
      .Tunable("matmul");
}

}  // namespace

MatmulParams::MatmulParams(const Problem& problem)
    : x(FactorOf(problem.input(0).shape, problem.attrs.Bool("trans_x"))),
      y(FactorOf(problem.input(1).shape, problem.attrs.Bool("trans_y"))) {}

absl::Status RegisterMatmulOps(OpRegistry& registry) {
  return registry.AddAll({
      Tuned(Matmul("matmul_v2")).Doc("The matrix product, as numpy.matmul.").Infer(InferMatmul),
      Tuned(Matmul("narrow_matmul", "Likewise, of float16 or bfloat16."))
          .Doc("The matrix product in float32, with weights that are stored in a half type.")
          .Infer(InferNarrowMatmul),
      Matmul("matmul")
          .Doc("The matrix product times alpha, in older models.")
          .Attr(BoolAttr("transpose_X", "Swap X's last two dimensions first.").Default(false))
          .Attr(BoolAttr("transpose_Y", "Swap Y's last two dimensions first.").Default(false))
          .Attr(FloatAttr("alpha", "Multiplies the product.").Default(1.0))
          .Heavy()
          .Infer(InferLegacyMatmul),
      ProductOp("mul", "The matrix product of flattened tensors, in older models.",
                "The left factor.", "Y", "The right factor.")
          .Attr(IntAttr("x_num_col_dims", "How many of X's dimensions make its rows.")
                    .Default(1)
                    .GreaterThan(0))
          .Attr(IntAttr("y_num_col_dims", "How many of Y's dimensions make its rows.")
                    .Default(1)
                    .GreaterThan(0))
          .Attr(FloatAttr("scale_x", "Unused.").Default(1.0))
          .Attr(FloatsAttr("scale_y", "Unused.").Default(Floats()))
          .Attr(FloatAttr("scale_out", "Unused.").Default(1.0))
          .Infer(InferMul),
      ProductOp("bmm", "The products of two batches of matrices.", "[batch, M, K].", "Y",
                "[batch, K, N].")
          .Infer(ProductOfRanks(3, "Y", 3)),
      ProductOp("mv", "A matrix times a vector.", "[M, K].", "Vec", "[K].")
          .Infer(ProductOfRanks(2, "Vec", 1)),
      ProductOp("dot", "The inner product along the last axis.", "One or more vectors.", "Y",
                "Of X's shape.")
          .Infer(InferDot),
      ProductOp("addmm", "Alpha * X Y + Beta * Input.", "A matrix.", "Y", "A matrix.")
          .Input("Input", "Broadcasts to the product's shape.", kOptional)
          .Attr(FloatAttr("Alpha", "Multiplies the product.").Default(1.0))
          .Attr(FloatAttr("Beta", "Multiplies Input.").Default(1.0))
          .Attr(BoolAttr("trans_x", "Transpose X first, as ONNX's Gemm can.").Default(false))
          .Attr(BoolAttr("trans_y", "Transpose Y first, likewise.").Default(false))
          .Infer(InferAddmm),
  });
}

}  // namespace opserve
