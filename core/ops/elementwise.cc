// Arithmetic on two tensors that broadcast.

#include <algorithm>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

// Lines the operand of lower rank up with the other from dimension `axis` on.
absl::StatusOr<Shape> Align(Shape shape, int64_t rank, int64_t axis) {
  if (std::ssize(shape) == rank || axis == -1) return PadToRank(std::move(shape), rank);
  if (axis < 0 || axis > rank - std::ssize(shape)) {
    return OutOfRange("attribute 'axis' is ", axis, ": it must be -1 or lie in [0, ",
                      rank - std::ssize(shape), "]");
  }
  shape.insert(shape.begin(), axis, 1);
  shape.resize(rank, 1);
  return shape;
}

absl::Status InferBinary(OpContext& op, Pointwise::Kind kind) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  const int64_t rank = std::max(op.Type("X").rank(), op.Type("Y").rank());
  const int64_t axis = op.attrs().Int("axis");
  ABSL_ASSIGN_OR_RETURN(const Shape x, Align(op.Type("X").shape, rank, axis));
  ABSL_ASSIGN_OR_RETURN(const Shape y, Align(op.Type("Y").shape, rank, axis));
  ABSL_ASSIGN_OR_RETURN(const Shape shape, Broadcast(x, y));
  op.SetInput("X", op.Reshape(op.Input("X"), x));
  op.SetInput("Y", op.Reshape(op.Input("Y"), y));
  FinishPointwise(op, {"X", "Y"}, shape, {kind});
  return absl::OkStatus();
}

OpSchema Binary(std::string name, std::string doc, Pointwise::Kind kind) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "The left operand.")
      .Input("Y", "The right operand, of X's dtype.")
      .Output("Out", "Of the shape to which both broadcast.")
      .Attr(IntAttr("axis", "Where the operand of lower rank starts; -1 aligns them at the end.")
                .Default(-1))
      .Infer([kind](OpContext& op) { return InferBinary(op, kind); });
}

}  // namespace

absl::Status RegisterElementwiseOps(OpRegistry& registry) {
  using Kind = Pointwise::Kind;
  return registry.AddAll({
      Binary("elementwise_add", "X + Y. Integers wrap.", Kind::kAdd),
      Binary("elementwise_sub", "X - Y. Integers wrap.", Kind::kSub),
      Binary("elementwise_mul", "X * Y. Integers wrap.", Kind::kMul),
      Binary("elementwise_div",
             "X / Y. Integers round toward zero and wrap; an integer divisor of 0 is an error.",
             Kind::kDiv),
      Binary("elementwise_max", "The larger of X and Y.", Kind::kMax),
      Binary("elementwise_min", "The smaller of X and Y.", Kind::kMin),
      Binary("elementwise_pow", "X to the power of Y.", Kind::kPow),
  });
}

}  // namespace opserve
