// Ops whose elements follow from their positions. All become constants of a plan.

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/base/numbers.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

// Gives the op a result of zeros, for the rule to change.
absl::StatusOr<Tensor> ReplaceWithZeros(OpContext& op, const TensorType& type) {
  const ValueId value = op.IntConstant(type, {0});
  ABSL_RETURN_IF_ERROR(op.status());
  op.Replace(value);
  return op.ConstantOf(value);
}

double AsFloat(DType dtype, int64_t element) {
  return IsFloat(dtype) ? std::bit_cast<double>(element) : static_cast<double>(element);
}

// The slot's one element, as in TypedValue::elements.
absl::StatusOr<Dim> Scalar(const OpContext& op, std::string_view slot) {
  if (const Dim count = op.Type(slot).elements(); count != 1) {
    return InvalidArgument("input ", slot, " must hold one value, not ", count);
  }
  ABSL_ASSIGN_OR_RETURN(const Dims elements, op.Elements(op.Input(slot), slot));
  if (const double value = AsFloat(op.Type(slot).dtype, elements[0].example());
      !std::isfinite(value)) {
    return InvalidArgument("input ", slot, " must be finite, not ", value);
  }
  return elements[0];
}

absl::StatusOr<double> FloatScalar(const OpContext& op, std::string_view slot) {
  ABSL_ASSIGN_OR_RETURN(const Dim element, Scalar(op, slot));
  return AsFloat(op.Type(slot).dtype, element.Pin());
}

absl::Status CheckLength(double count) {
  if (count <= kMaxElements) return absl::OkStatus();
  return ResourceExhausted("a list of ", count,
                           " elements would pass any memory limit (--max-memory)");
}

// `bounds` are the start, the end and the step. The result may be too large for any integer.
double RangeLength(DType dtype, std::span<const int64_t> bounds) {
  if (IsFloat(dtype)) {
    double steps =
        (AsFloat(dtype, bounds[1]) - AsFloat(dtype, bounds[0])) / AsFloat(dtype, bounds[2]);
    if (!std::isfinite(AsFloat(dtype, bounds[0])) || !std::isfinite(AsFloat(dtype, bounds[1]))) {
      return HUGE_VAL;
    }
    // More precision than the inputs have would make 0.3 / 0.1 exceed 3.
    if (dtype != DType::kFloat64 && std::abs(steps) < kMaxElements) {
      steps = static_cast<float>(steps);
    }
    return std::max(std::ceil(steps), 0.0);
  }
  // Unsigned arithmetic holds the distance between any two integers.
  const auto first = static_cast<uint64_t>(bounds[0]);
  const auto last = static_cast<uint64_t>(bounds[1]);
  const auto stride = static_cast<uint64_t>(bounds[2]);
  if (bounds[2] > 0) return bounds[1] > bounds[0] ? CeilDiv(last - first, stride) : 0;
  return bounds[1] < bounds[0] ? CeilDiv(first - last, -stride) : 0;
}

absl::StatusOr<Dim> SymbolicRangeLength(DType dtype, Dim start, Dim end, int64_t step) {
  ABSL_RETURN_IF_ERROR(CheckLength(RangeLength(dtype, Ints{start.example(), end.example(), step})));
  const auto is_small = [](Dim bound) { return bound > -kMaxElements && bound < kMaxElements; };
  if (!IsFloat(dtype) && is_small(start) && is_small(end) && is_small(step)) {
    return Max(step > 0 ? CeilDiv(end - start, step) : CeilDiv(start - end, -step), 0);
  }
  const auto length = [dtype](std::span<const int64_t> bounds) {
    const double count = RangeLength(dtype, bounds);
    return count <= kMaxElements ? std::optional(static_cast<int64_t>(count)) : std::nullopt;
  };
  return Apply(absl::StrCat("range ", Name(dtype)), {start, end, step}, length).value_or(0);
}

// Becomes Start + Step * [0, 1, 2, ...], computed in 64 bits.
absl::Status InferRange(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "Start"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Start", "End", "Step"}));
  ABSL_ASSIGN_OR_RETURN(const Dim start, Scalar(op, "Start"));
  ABSL_ASSIGN_OR_RETURN(const Dim end, Scalar(op, "End"));
  ABSL_ASSIGN_OR_RETURN(const Dim step, Scalar(op, "Step"));
  const DType dtype = op.Type("Start").dtype;
  if (AsFloat(dtype, step.Pin()) == 0) return InvalidArgument("input Step must not be 0");
  ABSL_ASSIGN_OR_RETURN(const Dim count, SymbolicRangeLength(dtype, start, end, step.Pin()));
  const DType wide = IsFloat(dtype) ? DType::kFloat64 : DType::kInt64;
  const auto scalar = [&](std::string_view slot) {
    return Cast(op, op.Reshape(op.Input(slot), {}), wide);
  };
  ValueId list = op.Emit("cumsum", {op.IntConstant({wide, {count}}, {1})}, {{"exclusive", true}});
  if (AsFloat(dtype, step.Pin()) != 1) list = op.Emit("elementwise_mul", {list, scalar("Step")});
  if (!AlwaysEqual(start, 0)) list = op.Emit("elementwise_add", {list, scalar("Start")});
  op.Replace(Cast(op, list, dtype));
  return absl::OkStatus();
}

absl::Status InferLinspace(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const double start, FloatScalar(op, "Start"));
  ABSL_ASSIGN_OR_RETURN(const double stop, FloatScalar(op, "Stop"));
  ABSL_ASSIGN_OR_RETURN(const double number, FloatScalar(op, "Num"));
  if (number <= -1) return OutOfRange("input Num is ", number, ": must be at least 0");
  ABSL_RETURN_IF_ERROR(CheckLength(number));
  const auto count = static_cast<int64_t>(number);
  const DType dtype = DTypeOfAttr(op, "dtype");
  const double first = IsFloat(dtype) ? start : std::trunc(start);
  const double last = IsFloat(dtype) ? stop : std::trunc(stop);
  const double step = count > 1 ? (last - first) / (count - 1) : 0;
  ABSL_ASSIGN_OR_RETURN(const Tensor out, ReplaceWithZeros(op, {dtype, {count}}));
  for (int64_t i = 0; i < count; ++i) {
    // Each half of the list counts from its own end, so that both ends are exact.
    const bool early = i < count / 2 || count == 1;
    StoreFloat(dtype, out.data(), i, early ? first + step * i : last - step * (count - 1 - i));
  }
  return absl::OkStatus();
}

absl::Status ReplaceWithEye(OpContext& op, const TensorType& type, int64_t diagonal) {
  ABSL_ASSIGN_OR_RETURN(const Tensor out, ReplaceWithZeros(op, type));
  const int64_t columns = type.shape[1];
  diagonal = std::clamp(diagonal, -type.shape[0], columns);
  for (int64_t row = std::max<int64_t>(-diagonal, 0);
       row < type.shape[0] && row + diagonal < columns; ++row) {
    StoreInt(type.dtype, out.data(), row * columns + row + diagonal, 1);
  }
  return absl::OkStatus();
}

absl::Status InferEye(OpContext& op) {
  const int64_t rows = op.attrs().Int("num_rows");
  const int64_t columns = op.attrs().Int("num_columns");
  return ReplaceWithEye(op, {DTypeOfAttr(op, "dtype"), {rows, columns == -1 ? rows : columns}}, 0);
}

absl::Status InferEyeLike(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 2));
  return ReplaceWithEye(op, op.Type("X").WithLayout(Layout::kPlain).Pin(),
                        op.attrs().Int("diagonal"));
}

}  // namespace

absl::Status RegisterProgressionOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("range")
          .Doc("Numbers at equal steps.")
          .Input("Start", "The first number.", kPlanTime)
          .Input("End", "The bound, which is left out.", kPlanTime)
          .Input("Step", "Not 0. If it leads away from End, Out is empty.", kPlanTime)
          .Output("Out", "A list of the inputs' dtype.")
          .Infer(InferRange),
      OpSchema("linspace")
          .Doc("A given count of evenly spaced numbers.")
          .Input("Start", "The first number.", kPlanTime)
          .Input("Stop", "The last number.", kPlanTime)
          .Input("Num", "How many.", kPlanTime)
          .Output("Out", "The list.")
          .Attr(DTypeAttr("dtype", "Its dtype.").Default(PaddleNumber(DType::kFloat32)))
          .Infer(InferLinspace),
      OpSchema("eye")
          .Doc("A matrix with 1 on the main diagonal and 0 elsewhere.")
          .Output("Out", "The matrix.")
          .Attr(IntAttr("num_rows", "Its height.").AtLeast(0))
          .Attr(IntAttr("num_columns", "Its width; -1 makes it square.").Default(-1).AtLeast(-1))
          .Attr(DTypeAttr("dtype", "Its dtype.").Default(PaddleNumber(DType::kFloat32)))
          .Infer(InferEye),
      OpSchema("eye_like")
          .Doc("A matrix with 1 on one diagonal and 0 elsewhere. Paddle has no such op.")
          .Input("X", "A matrix, of which only the type counts.")
          .Output("Out", "Of X's type.")
          .Attr(IntAttr("diagonal", "Which one; above the main one if positive.").Default(0))
          .ReadsTypesOnly()
          .Infer(InferEyeLike),
  });
}

}  // namespace opserve
