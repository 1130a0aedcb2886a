// Ops that reduce some axes of a tensor to one value.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"

namespace opserve {
namespace {

// In order and without repeats. A 0-D tensor has none, but may be asked for axis 0 or -1.
absl::StatusOr<Ints> ReducedAxes(const Attributes& attrs, int64_t rank) {
  const Ints& given = attrs.IntList("dim");
  Ints axes;
  if (attrs.Bool("reduce_all") || (given.empty() && !attrs.Bool("noop_with_empty_dim"))) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
    return axes;
  }
  for (const int64_t axis : given) {
    ABSL_ASSIGN_OR_RETURN(const int64_t resolved,
                          ResolveAxis("dim", axis, std::max<int64_t>(rank, 1)));
    if (rank > 0 && std::ranges::count(axes, resolved) == 0) axes.push_back(resolved);
  }
  std::ranges::sort(axes);
  return axes;
}

// Kernels reduce one run of adjacent axes, so any others are first moved to the end.
absl::Status FinishReduction(OpContext& op, std::string_view name, ValueId x) {
  ABSL_RETURN_IF_ERROR(op.status());
  const SymbolicType type = op.Type(x);
  ABSL_ASSIGN_OR_RETURN(Ints axes, ReducedAxes(op.attrs(), type.rank()));
  Dims shape;
  Ints order;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    const bool kept = std::ranges::count(axes, axis) == 0;
    if (kept) order.push_back(axis);
    if (kept || op.attrs().Bool("keep_dim")) shape.push_back(kept ? type.shape[axis] : 1);
  }
  if (axes.empty()) {
    op.Replace(x);
    return absl::OkStatus();
  }
  // Pooling takes an image in whichever layout a convolution has left it.
  if (name == "reduce_mean" && type.dtype == DType::kFloat32 && type.rank() == 4 &&
      axes == Ints{2, 3} && type.elements() > 0) {
    const Attributes pool = {{"pooling_type", "avg"}, {"global_pooling", true}};
    op.Replace(op.Reshape(op.Emit("pool2d", {x}, pool), shape));
    return absl::OkStatus();
  }
  if (axes.back() - axes.front() >= std::ssize(axes)) {
    order.insert(order.end(), axes.begin(), axes.end());
    x = op.Emit("transpose2", {x}, {{"axis", order}});
    std::iota(axes.begin(), axes.end(), type.rank() - std::ssize(axes));
  }
  op.SetInput("X", x);
  op.attrs() = {{"dim", axes}};
  op.AddOutput(type.WithShape(std::move(shape)));
  return absl::OkStatus();
}

absl::StatusOr<ValueId> InOutputDType(OpContext& op, DType fallback) {
  const int64_t number = op.attrs().Int("out_dtype");
  if (number == -1) return Cast(op, op.Input("X"), fallback);
  const std::optional<DType> dtype = DTypeFromPaddle(number);
  if (!dtype) {
    return InvalidArgument("attribute 'out_dtype' is ", number, ": must be -1 or a dtype number");
  }
  return Cast(op, op.Input("X"), *dtype);
}

absl::Status InferArithmetic(OpContext& op, std::string_view name, DType fallback) {
  ABSL_ASSIGN_OR_RETURN(const ValueId x, InOutputDType(op, fallback));
  if (op.Type(x).dtype == DType::kBool) {
    return InvalidArgument("the result must be of a number type, not bool");
  }
  return FinishReduction(op, name, x);
}

absl::Status InferSum(OpContext& op) {
  const DType dtype = op.Type("X").dtype;
  const bool widens =
      dtype == DType::kBool || (dtype == DType::kInt32 && !op.attrs().Bool("keep_dtype"));
  return InferArithmetic(op, "reduce_sum", widens ? DType::kInt64 : dtype);
}

absl::Status InferMean(OpContext& op) {
  return InferArithmetic(op, "reduce_mean", op.Type("X").dtype);
}

absl::Status InferProduct(OpContext& op) {
  return InferArithmetic(op, "reduce_prod", op.Type("X").dtype);
}

absl::Status InferExtreme(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const ValueId x, InOutputDType(op, op.Type("X").dtype));
  return FinishReduction(op, "", x);
}

absl::Status InferLogical(OpContext& op, std::string_view extreme) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "dim", {"AxisTensor", "AxisTensorList"}));
  op.attrs().Set("out_dtype", PaddleNumber(DType::kBool));
  op.Replace(op.Emit(extreme, {op.Input("X")}, op.attrs()));
  return absl::OkStatus();
}

// X as floats that are wide enough for sums of exponentials and squares.
ValueId WideFloats(OpContext& op) {
  const ValueId x = op.Input("X");
  return IsFloat(op.Type(x).dtype) ? Widen(op, x) : Cast(op, x, DType::kFloat64);
}

absl::Status InferFrobeniusNorm(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const ValueId sum = op.Emit("reduce_sum", {op.Emit("square", {WideFloats(op)})}, op.attrs());
  op.Replace(Cast(op, op.Emit("sqrt", {sum}), op.Type("X").dtype));
  return absl::OkStatus();
}

absl::Status InferLogSum(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const ValueId sum = op.Emit("reduce_sum", {WideFloats(op)}, op.attrs());
  op.Replace(Cast(op, op.Emit("log", {sum}), op.Type("X").dtype));
  return absl::OkStatus();
}

absl::Status InferLogSumExp(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  for (const int64_t axis : op.attrs().IntList("axis")) {
    const int64_t rank = std::max<int64_t>(op.Type("X").rank(), 1);
    ABSL_RETURN_IF_ERROR(ResolveAxis("axis", axis, rank).status());
  }
  Attributes attrs = {{"dim", op.attrs().IntList("axis")},
                      {"keep_dim", true},
                      {"reduce_all", op.attrs().Bool("reduce_all")},
                      {"noop_with_empty_dim", op.attrs().Bool("noop_with_empty_dim")}};
  const ValueId x = WideFloats(op);
  // Subtracting the maximum prevents overflow, unless it is infinite itself.
  const ValueId largest = op.Emit("reduce_max", {x}, attrs);
  const ValueId shift =
      op.Emit("where", {op.Emit("isfinite_v2", {largest}), largest, ScalarLike(op, x, 0)});
  attrs.Set("keep_dim", op.attrs().Bool("keepdim"));
  const ValueId terms = op.Emit("exp", {op.Emit("elementwise_sub", {x, shift})});
  const ValueId log = op.Emit("reduce_log_sum", {terms}, attrs);
  op.Replace(Cast(op, op.Emit("elementwise_add", {log, op.Reshape(shift, op.Type(log).shape)}),
                  op.Type("X").dtype));
  return absl::OkStatus();
}

absl::Status InferMeanOfAll(OpContext& op) {
  op.Replace(op.Emit("reduce_mean", {op.Input("X")}, {{"reduce_all", true}}));
  return absl::OkStatus();
}

ValueId PNorm(OpContext& op, ValueId x, double order, const Attributes& axes) {
  if (order == 2) return op.Emit("frobenius_norm", {x}, axes);
  const ValueId magnitude = op.Emit("abs", {x});
  if (std::isinf(order)) return op.Emit(order > 0 ? "reduce_max" : "reduce_min", {magnitude}, axes);
  if (order == 0) return op.Emit("reduce_sum", {op.Emit("sign", {magnitude})}, axes);
  const ValueId sum =
      op.Emit("reduce_sum", {op.Emit("pow", {magnitude}, {{"factor", order}})}, axes);
  return op.Emit("pow", {sum}, {{"factor", 1 / order}});
}

absl::StatusOr<Attributes> AlongAxis(OpContext& op, bool keep) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        ResolveAxisAttr(op, std::max<int64_t>(op.Type("X").rank(), 1)));
  return Attributes{{"dim", Ints{axis}}, {"keep_dim", keep}};
}

absl::Status InferPNorm(OpContext& op) {
  const bool whole = op.attrs().Bool("asvector");
  if (whole) op.attrs().Set("axis", 0);
  ABSL_ASSIGN_OR_RETURN(Attributes axes, AlongAxis(op, op.attrs().Bool("keepdim")));
  axes.Set("reduce_all", whole);
  const ValueId norm = PNorm(op, WideFloats(op), op.attrs().Float("porder"), axes);
  op.Replace(Cast(op, norm, op.Type("X").dtype));
  return absl::OkStatus();
}

absl::Status InferNorm(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const Attributes axes, AlongAxis(op, true));
  const ValueId x = WideFloats(op);
  const ValueId sum = op.Emit("reduce_sum", {op.Emit("square", {x})}, axes);
  const ValueId norm = op.Emit("sqrt", {Affine(op, sum, 1, op.attrs().Float("epsilon"))});
  op.Replace(Cast(op, op.Emit("elementwise_div", {x, norm}), op.Type("X").dtype));
  op.Replace(Cast(op, norm, op.Type("X").dtype));
  return absl::OkStatus();
}

absl::Status InferLpNormalize(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const Attributes axes, AlongAxis(op, true));
  const ValueId x = WideFloats(op);
  const ValueId norm = PNorm(op, x, static_cast<double>(op.attrs().Int("p")), axes);
  const ValueId divisor =
      op.Emit("where", {op.Emit("logical_not", {norm}), ScalarLike(op, x, 1), norm});
  op.Replace(Cast(op, op.Emit("elementwise_div", {x, divisor}), op.Type("X").dtype));
  return absl::OkStatus();
}

OpSchema Reducing(std::string name, std::string doc, ShapeRule rule) {
  return OpSchema(std::move(name))
      .Doc(std::move(doc))
      .Input("X", "Any tensor.")
      .Output("Out", "Without the reduced axes, or with size 1 along them.")
      .Infer(std::move(rule));
}

AttrSpec KeepAttr(std::string name) {
  return BoolAttr(std::move(name), "Keep the reduced axes, with size 1.").Default(false);
}

OpSchema OverAxes(OpSchema schema, std::string axes, std::string keep) {
  return schema.Attr(IntsAttr(std::move(axes), "The axes; none means all.").Default(Ints{0}))
      .Attr(KeepAttr(std::move(keep)))
      .Attr(BoolAttr("reduce_all", "Reduce every axis.").Default(false))
      .Attr(BoolAttr("noop_with_empty_dim", "For ONNX: no axes means none.").Default(false));
}

OpSchema Reduction(std::string name, std::string doc, ShapeRule rule) {
  return OverAxes(Reducing(std::move(name), std::move(doc), std::move(rule)), "dim", "keep_dim")
      .Attr(IntAttr("in_dtype", "Unused.").Default(-1))
      .Attr(IntAttr("out_dtype", "A dtype number to which X is cast first, or -1.").Default(-1));
}

OpSchema LogicalReduction(std::string name, std::string doc, std::string_view extreme) {
  return Reduction(std::move(name), std::move(doc),
                   [extreme](OpContext& op) { return InferLogical(op, extreme); })
      .Input("AxisTensor", "Replaces AxisTensorList and `dim`.", kOptional | kPlanTime)
      .Input("AxisTensorList", "One tensor per axis; replaces `dim`.",
             kOptional | kDuplicable | kPlanTime);
}

}  // namespace

absl::Status RegisterReductionOps(OpRegistry& registry) {
  return registry.AddAll({
      Reduction("reduce_sum", "The sum over some axes. int32 and bool give int64.", InferSum)
          .Attr(BoolAttr("keep_dtype", "For ONNX: int32 gives int32.").Default(false)),
      Reduction("reduce_mean", "The mean over some axes; truncated for integers.", InferMean)
          .Properties(kHalfSafe),
      Reduction("reduce_prod", "The product over some axes.", InferProduct)
          .TestFloats({"X", kEpilogueSlot}, Always(kNearOne)),
      Reduction("reduce_max", "The maximum over some axes; of nothing, the lowest value.",
                InferExtreme)
          .Properties(kHalfSafe | kBitExact),
      Reduction("reduce_min", "The minimum over some axes; of nothing, the highest value.",
                InferExtreme)
          .Properties(kHalfSafe | kBitExact),
      LogicalReduction("reduce_all", "Whether no element along some axes is 0.", "reduce_min"),
      LogicalReduction("reduce_any", "Whether any element along some axes is not 0.", "reduce_max"),
      Reduction("frobenius_norm", "The root of the sum of squares over some axes.",
                InferFrobeniusNorm),
      Reduction("reduce_log_sum", "The logarithm of the sum over some axes.", InferLogSum),
      OverAxes(Reducing("logsumexp", "log(sum(exp(x))) over some axes.", InferLogSumExp), "axis",
               "keepdim"),
      Reducing("mean", "The mean of all elements, as a 0-D tensor.", InferMeanOfAll),
      Reducing("p_norm", "The p-norm along an axis.", InferPNorm)
          .Attr(FloatAttr("porder", "p. It may be infinite; 0 counts non-zeros.").Default(2.0))
          .Attr(IntAttr("axis", "The axis.").Default(-1))
          .Attr(FloatAttr("epsilon", "Unused.").Default(1e-12))
          .Attr(KeepAttr("keepdim"))
          .Attr(BoolAttr("asvector", "Reduce every axis.").Default(false)),
      UnaryOp("norm", "x / sqrt(sum(x * x) + epsilon), with the sum along an axis.")
          .Output("Norm", "The divisors, with size 1 along the axis.", kOptional)
          .Attr(IntAttr("axis", "The axis."))
          .Attr(FloatAttr("epsilon", "Keeps the divisor above 0.").Default(1e-10))
          .Infer(InferNorm),
      UnaryOp("lp_normalize", "Divides by the p-norm along an axis, unless that is 0.")
          .Attr(IntAttr("axis", "The axis.").Default(-1))
          .Attr(IntAttr("p", "The norm's order.").Default(2).AtLeast(1).AtMost(2))
          .Infer(InferLpNormalize),
  });
}

}  // namespace opserve
