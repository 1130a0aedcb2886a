// Arithmetic on two tensors that broadcast.

#include "core/ops/elementwise.h"

#include <algorithm>
#include <utility>

#include "core/ops/channels_last.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"

namespace opserve {
namespace {

using Kind = Pointwise::Kind;

// Lines the operand of lower rank up with the other from dimension `axis` on.
absl::StatusOr<Dims> Align(Dims shape, int64_t rank, int64_t axis) {
  if (std::ssize(shape) == rank || axis == -1) return PadToRank(std::move(shape), rank);
  if (axis < 0 || axis > rank - std::ssize(shape)) {
    return OutOfRange("attribute 'axis' is ", axis, ": it must be -1 or lie in [0, ",
                      rank - std::ssize(shape), "]");
  }
  shape.insert(shape.begin(), axis, 1);
  shape.resize(rank, 1);
  return shape;
}

absl::Status InferBinary(OpContext& op, Kind kind) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  ABSL_ASSIGN_OR_RETURN(const Dims shape, AlignInputs(op, {"X", "Y"}, op.attrs().Int("axis")));
  const Tensor y = op.ConstantOf(op.Input("Y"));
  // A known exponent lets squares and cubes be multiplications.
  if (kind == Kind::kPow && y && y.type().elements() == 1 && IsFloat(y.type().dtype)) {
    op.Replace(op.Emit("pow", {op.Input("X")}, {{"factor", y.FloatAt(0)}}));
  } else {
    FinishPointwise(op, {"X", "Y"}, shape, {kind});
  }
  return absl::OkStatus();
}

absl::Status InferMod(OpContext& op) {
  return InferBinary(op, op.attrs().Bool("fmod") ? Kind::kFmod : Kind::kMod);
}

absl::Status InferMixedPow(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "Y"));
  const DType x = op.Type("X").dtype;
  const DType y = op.Type("Y").dtype;
  DType common = IsFloat(y) ? DType::kFloat64 : DType::kInt64;
  if (IsFloat(x)) common = x == DType::kFloat64 ? x : DType::kFloat32;
  const ValueId power =
      op.Emit("elementwise_pow", {Cast(op, op.Input("X"), common), Cast(op, op.Input("Y"), common)},
              op.attrs());
  op.Replace(Cast(op, power, x));
  return absl::OkStatus();
}

absl::Status InferSum(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X"}));
  ValueId total = kNoValue;
  for (const ValueId term : op.Inputs("X")) {
    const ValueId wide = Widen(op, term);
    total = total == kNoValue ? wide : op.Emit("elementwise_add", {total, wide});
  }
  op.Replace(Cast(op, total, op.Type("X").dtype));
  return absl::OkStatus();
}

OpSchema Binary(std::string name, std::string doc, Kind kind) {
  return BinaryOp(std::move(name), std::move(doc)).Infer([kind](OpContext& op) {
    return InferBinary(op, kind);
  });
}

}  // namespace

OpSchema BinaryOp(std::string name, std::string doc) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "The left operand.")
      .Input("Y", "The right operand.")
      .Output("Out", "Of the shape to which both broadcast.")
      .Attr(IntAttr("axis", "Where the operand of lower rank starts; -1 aligns them at the end.")
                .Default(-1));
}

absl::StatusOr<Dims> AlignInputs(OpContext& op, std::initializer_list<std::string_view> slots,
                                 int64_t axis) {
  int64_t rank = 0;
  for (const std::string_view slot : slots) rank = std::max(rank, op.Type(slot).rank());
  Dims result(rank, 1);
  for (const std::string_view slot : slots) {
    ABSL_ASSIGN_OR_RETURN(const Dims shape, Align(op.Type(slot).shape, rank, axis));
    ABSL_ASSIGN_OR_RETURN(result, Broadcast(result, shape));
    op.SetInput(slot, op.Reshape(op.Input(slot), shape));
  }
  ABSL_RETURN_IF_ERROR(op.status());
  return result;
}

absl::Status RegisterElementwiseOps(OpRegistry& registry) {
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
      BinaryOp("mixed_pow", "X to the power of a Y of any number type, in X's dtype.")
          .Infer(InferMixedPow),
      Binary("elementwise_floordiv", "X / Y, rounded down. An integer divisor of 0 is an error.",
             Kind::kFloorDiv),
      BinaryOp("elementwise_mod",
               "The remainder of X / Y, with Y's sign. An integer divisor of 0 is an error.")
          .Attr(BoolAttr("fmod", "For ONNX: with X's sign instead.").Default(false))
          .Infer(InferMod),
      OpSchema("sum")
          .Doc("Adds tensors up.")
          .Input("X", "Tensors of one dtype.", kDuplicable)
          .Output("Out", "Of the shape to which all broadcast.")
          .Infer(InferSum),
  });
}

}  // namespace opserve
