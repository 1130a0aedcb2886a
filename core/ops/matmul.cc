#include "core/ops/matmul.h"

#include <algorithm>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

Shape SwapLastTwo(Shape values, bool swap) {
  if (swap) std::swap(values[values.size() - 2], values.back());
  return values;
}

MatmulParams::Factor FactorOf(const Shape& stored, bool transposed) {
  return {SwapLastTwo(stored, transposed), SwapLastTwo(RowMajorStrides(stored), transposed)};
}

absl::Status InferMatmul(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  const TensorType x = op.Type("X");
  const TensorType y = op.Type("Y");
  if (x.rank() == 0 || y.rank() == 0) return InvalidArgument("X and Y must not be scalars");
  // A vector is a row on the left and a column on the right, whatever the flags say.
  if (x.rank() == 1) op.attrs().Set("trans_x", false);
  if (y.rank() == 1) op.attrs().Set("trans_y", false);
  const int64_t rank = std::max({x.rank(), y.rank(), int64_t{2}});
  const Shape x_stored = PadToRank(x.shape, rank);
  const Shape y_stored = PadToRank(y.rank() == 1 ? Shape{y.shape[0], 1} : y.shape, rank);
  const Shape a = SwapLastTwo(x_stored, op.attrs().Bool("trans_x"));
  const Shape b = SwapLastTwo(y_stored, op.attrs().Bool("trans_y"));
  if (a[rank - 1] != b[rank - 2]) {
    return InvalidArgument("X has ", a[rank - 1], " columns but Y has ", b[rank - 2], " rows");
  }
  ABSL_ASSIGN_OR_RETURN(Shape shape,
                        Broadcast(Shape(a.begin(), a.end() - 2), Shape(b.begin(), b.end() - 2)));
  Shape result = shape;
  if (x.rank() > 1) result.push_back(a[rank - 2]);
  if (y.rank() > 1) result.push_back(b[rank - 1]);
  shape.insert(shape.end(), {a[rank - 2], b[rank - 1]});
  op.SetInput("X", op.Reshape(op.Input("X"), x_stored));
  op.SetInput("Y", op.Reshape(op.Input("Y"), y_stored));
  op.AddOutput(x.WithShape(shape));
  op.Replace(op.Reshape(op.TakeResult(), result));
  return absl::OkStatus();
}

absl::Status InferLegacyMatmul(OpContext& op) {
  const ValueId product = op.Emit(
      "matmul_v2", {op.Input("X"), op.Input("Y")},
      {{"trans_x", op.attrs().Bool("transpose_X")}, {"trans_y", op.attrs().Bool("transpose_Y")}});
  op.Replace(op.Emit("scale", {product}, {{"scale", op.attrs().Float("alpha")}}));
  return absl::OkStatus();
}

OpSchema Matmul(std::string name) {
  return OpSchema(std::move(name))
      .Input("X", "A vector, a matrix or a batch of matrices.")
      .Input("Y", "Likewise, of X's dtype.")
      .Output("Out", "The products. Batch dimensions broadcast.");
}

}  // namespace

MatmulParams::MatmulParams(const Problem& problem)
    : x(FactorOf(problem.input(0).shape, problem.attrs.Bool("trans_x"))),
      y(FactorOf(problem.input(1).shape, problem.attrs.Bool("trans_y"))) {}

absl::Status RegisterMatmulOps(OpRegistry& registry) {
  return registry.AddAll({
      Matmul("matmul_v2")
          .Doc("The matrix product, as numpy.matmul.")
          .Attr(BoolAttr("trans_x", "Swap X's last two dimensions first.").Default(false))
          .Attr(BoolAttr("trans_y", "Swap Y's last two dimensions first.").Default(false))
          .Tunable("matmul")
          .Infer(InferMatmul),
      Matmul("matmul")
          .Doc("The matrix product times alpha, in older models.")
          .Attr(BoolAttr("transpose_X", "Swap X's last two dimensions first.").Default(false))
          .Attr(BoolAttr("transpose_Y", "Swap Y's last two dimensions first.").Default(false))
          .Attr(FloatAttr("alpha", "Multiplies the product.").Default(1.0))
          .Heavy()
          .Infer(InferLegacyMatmul),
  });
}

}  // namespace opserve
