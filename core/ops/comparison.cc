// Comparisons, logic, operations on bits, and choosing by a condition.

#include <cmath>
#include <string>
#include <utility>

#include "core/ops/elementwise.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"

namespace opserve {
namespace {

absl::Status FinishBinary(OpContext& op, DType dtype) {
  ABSL_ASSIGN_OR_RETURN(Dims shape, AlignInputs(op, {"X", "Y"}, op.attrs().Int("axis")));
  op.attrs().Set("axis", -1);
  op.AddOutput({dtype, std::move(shape)});
  return absl::OkStatus();
}

absl::Status InferComparison(OpContext& op) {
  const DType x = op.Type("X").dtype;
  const DType y = op.Type("Y").dtype;
  // Exported loops compare an int32 counter with an int64 limit.
  if (x != y && IsFloat(x) == IsFloat(y)) {
    const DType common = IsFloat(x) ? DType::kFloat64 : DType::kInt64;
    for (const char* slot : {"X", "Y"}) op.SetInput(slot, Cast(op, op.Input(slot), common));
    ABSL_RETURN_IF_ERROR(op.status());
  }
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  return FinishBinary(op, DType::kBool);
}

OpSchema Comparison(const char* name, const char* relation) {
  return BinaryOp(name, absl::StrCat("Whether X ", relation, " Y, exactly, as bool."))
      .Infer(InferComparison);
}

absl::Status ExpectBits(const OpContext& op) {
  const DType dtype = op.Type("X").dtype;
  if (!IsFloat(dtype)) return absl::OkStatus();
  return InvalidArgument("input X must be of an integer type, not ", Name(dtype));
}

absl::Status InferBitwise(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectBits(op));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  return FinishBinary(op, op.Type("X").dtype);
}

absl::Status InferShift(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  return InferBitwise(op);
}

ValueRange ShiftCounts(const Problem& problem, const Shape& /*input*/) {
  return ValueRange::Below(8 * static_cast<int64_t>(SizeOf(problem.dtype())));
}

absl::Status InferBitwiseNot(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectBits(op));
  const ValueId ones = op.IntConstant({op.Type("X").dtype, {}}, {-1});
  op.Replace(op.Emit("bitwise_xor", {op.Input("X"), ones}));
  return absl::OkStatus();
}

absl::Status InferReinterpret(OpContext& op) {
  const SymbolicType x = op.Type("X");
  const DType dtype = DTypeOfAttr(op, "dtype");
  if (SizeOf(dtype) != SizeOf(x.dtype)) {
    return InvalidArgument("attribute 'dtype' is ", Name(dtype), ", of another width than X's ",
                           Name(x.dtype));
  }
  op.AddOutput({dtype, x.shape});
  return absl::OkStatus();
}

OpSchema Logical(const std::string& connective) {
  return BinaryOp("logical_" + connective, "X " + connective + " Y, as bool. All but 0 is true.")
      .Infer([connective](OpContext& op) {
        op.Replace(
            op.Emit("bitwise_" + connective,
                    {Cast(op, op.Input("X"), DType::kBool), Cast(op, op.Input("Y"), DType::kBool)},
                    op.attrs()));
        return absl::OkStatus();
      });
}

absl::Status CompareWith(OpContext& op, std::string_view relation, ValueId x, double value) {
  op.Replace(op.Emit(relation, {x, ScalarLike(op, x, value)}));
  return absl::OkStatus();
}

absl::Status InferLogicalNot(OpContext& op) { return CompareWith(op, "equal", op.Input("X"), 0); }

// X in a dtype that has infinities.
ValueId AsFloat(OpContext& op) {
  return IsFloat(op.Type("X").dtype) ? op.Input("X") : Cast(op, op.Input("X"), DType::kFloat32);
}

absl::Status InferIsNan(OpContext& op) {
  op.Replace(op.Emit("not_equal", {op.Input("X"), op.Input("X")}));
  return absl::OkStatus();
}

absl::Status InferIsFinite(OpContext& op) {
  return CompareWith(op, "less_than", op.Emit("abs", {AsFloat(op)}), HUGE_VAL);
}

absl::Status InferIsInf(OpContext& op) {
  const ValueId x = AsFloat(op);
  const bool positive = op.attrs().Bool("detect_positive");
  const bool negative = op.attrs().Bool("detect_negative");
  if (positive && negative) return CompareWith(op, "equal", op.Emit("abs", {x}), HUGE_VAL);
  if (!positive && !negative) return CompareWith(op, "greater_than", x, HUGE_VAL);
  return CompareWith(op, "equal", x, positive ? HUGE_VAL : -HUGE_VAL);
}

absl::Status InferWhere(OpContext& op) {
  if (const DType dtype = op.Type("Condition").dtype; dtype != DType::kBool) {
    return InvalidArgument("input Condition must be bool, not ", Name(dtype));
  }
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Y"}));
  ABSL_ASSIGN_OR_RETURN(Dims shape, AlignInputs(op, {"Condition", "X", "Y"}));
  op.AddOutput(op.Type("X").WithShape(std::move(shape)));
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterComparisonOps(OpRegistry& registry) {
  return registry.AddAll({
      Comparison("equal", "=="),
      Comparison("not_equal", "!="),
      Comparison("less_than", "<"),
      Comparison("less_equal", "<="),
      Comparison("greater_than", ">"),
      Comparison("greater_equal", ">="),
      Logical("and"),
      Logical("or"),
      Logical("xor"),
      UnaryOp("logical_not", "Whether x is 0, as bool.").Infer(InferLogicalNot),
      BinaryOp("bitwise_and", "X & Y, for integers and bool.").Infer(InferBitwise),
      BinaryOp("bitwise_or", "The bits set in X or Y, for integers and bool.").Infer(InferBitwise),
      BinaryOp("bitwise_xor", "X ^ Y, for integers and bool.").Infer(InferBitwise),
      UnaryOp("bitwise_not", "~x, for integers and bool.").Infer(InferBitwiseNot),
      BinaryOp("bitwise_left_shift", "X << Y. A Y outside X's width shifts every bit out.")
          .Attr(BoolAttr("is_arithmetic", "Has no effect on a left shift.").Default(true))
          .TestIntegers({"Y"}, ShiftCounts)
          .Infer(InferShift),
      BinaryOp("bitwise_right_shift", "X >> Y. A Y outside X's width shifts every bit out.")
          .Attr(BoolAttr("is_arithmetic", "Shift in the sign, and not zeros.").Default(true))
          .TestIntegers({"Y"}, ShiftCounts)
          .Infer(InferShift),
      UnaryOp("reinterpret_bits", "The same bits, read as another dtype.")
          .Attr(DTypeAttr("dtype", "The dtype of Out, as wide as X's."))
          .Infer(InferReinterpret),
      UnaryOp("isnan_v2", "Whether x is NaN, as bool.").Infer(InferIsNan),
      UnaryOp("isfinite_v2", "Whether x is neither NaN nor infinite, as bool.")
          .Infer(InferIsFinite),
      UnaryOp("isinf_v2", "Whether x is infinite, as bool.")
          .Attr(BoolAttr("detect_positive", "For ONNX: +infinity counts.").Default(true))
          .Attr(BoolAttr("detect_negative", "For ONNX: -infinity counts.").Default(true))
          .Infer(InferIsInf),
      OpSchema("where")
          .Doc("X where Condition holds, and Y elsewhere.")
          .Input("Condition", "A bool tensor.")
          .Input("X", "Any tensor.")
          .Input("Y", "Of X's dtype.")
          .Output("Out", "Of the shape to which all three broadcast.")
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferWhere),
  });
}

}  // namespace opserve
