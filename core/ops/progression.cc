// Ops whose elements follow from their positions. All become constants of the plan.

#include <algorithm>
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

absl::StatusOr<Tensor> Scalar(const OpContext& op, std::string_view slot) {
  if (const int64_t count = op.Type(slot).elements(); count != 1) {
    return InvalidArgument("input ", slot, " must hold one value, not ", count);
  }
  ABSL_ASSIGN_OR_RETURN(const Floats values, op.FloatValues(slot));
  if (!std::isfinite(values[0])) {
    return InvalidArgument("input ", slot, " must be finite, not ", values[0]);
  }
  return op.ConstantOf(op.Input(slot));
}

absl::StatusOr<Tensor> ReplaceWithList(OpContext& op, DType dtype, double count) {
  if (count > kMaxElements) {
    return ResourceExhausted("a list of ", count,
                             " elements would pass any memory limit (--max-memory)");
  }
  return ReplaceWithZeros(op, {dtype, {static_cast<int64_t>(std::max(count, 0.0))}});
}

// Unsigned arithmetic holds the distance between any two integers.
absl::Status IntegerRange(OpContext& op, DType dtype, int64_t start, int64_t end, int64_t step) {
  const auto first = static_cast<uint64_t>(start);
  const auto last = static_cast<uint64_t>(end);
  const auto stride = static_cast<uint64_t>(step);
  uint64_t count = 0;
  if (step > 0 && end > start) count = CeilDiv(last - first, stride);
  if (step < 0 && end < start) count = CeilDiv(first - last, -stride);
  ABSL_ASSIGN_OR_RETURN(const Tensor out, ReplaceWithList(op, dtype, static_cast<double>(count)));
  for (uint64_t i = 0; i < count; ++i) StoreInt(dtype, out.data(), i, first + i * stride);
  return absl::OkStatus();
}

absl::Status InferRange(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "Start"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Start", "End", "Step"}));
  ABSL_ASSIGN_OR_RETURN(const Tensor start, Scalar(op, "Start"));
  ABSL_ASSIGN_OR_RETURN(const Tensor end, Scalar(op, "End"));
  ABSL_ASSIGN_OR_RETURN(const Tensor step, Scalar(op, "Step"));
  if (step.FloatAt(0) == 0) return InvalidArgument("input Step must not be 0");
  const DType dtype = start.type().dtype;
  if (!IsFloat(dtype)) return IntegerRange(op, dtype, start.IntAt(0), end.IntAt(0), step.IntAt(0));
  double steps = (end.FloatAt(0) - start.FloatAt(0)) / step.FloatAt(0);
  // More precision than the inputs have would make 0.3 / 0.1 exceed 3.
  if (dtype != DType::kFloat64 && std::abs(steps) < kMaxElements) steps = static_cast<float>(steps);
  ABSL_ASSIGN_OR_RETURN(const Tensor out, ReplaceWithList(op, dtype, std::ceil(steps)));
  for (int64_t i = 0; i < out.type().shape[0]; ++i) {
    StoreFloat(dtype, out.data(), i, start.FloatAt(0) + i * step.FloatAt(0));
  }
  return absl::OkStatus();
}

absl::Status InferLinspace(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const Tensor start, Scalar(op, "Start"));
  ABSL_ASSIGN_OR_RETURN(const Tensor stop, Scalar(op, "Stop"));
  ABSL_ASSIGN_OR_RETURN(const Tensor num, Scalar(op, "Num"));
  const int64_t count = num.IntAt(0);
  if (count < 0) return OutOfRange("input Num is ", count, ": must be at least 0");
  const DType dtype = DTypeOfAttr(op, "dtype");
  const double first = IsFloat(dtype) ? start.FloatAt(0) : std::trunc(start.FloatAt(0));
  const double last = IsFloat(dtype) ? stop.FloatAt(0) : std::trunc(stop.FloatAt(0));
  const double step = count > 1 ? (last - first) / (count - 1) : 0;
  ABSL_ASSIGN_OR_RETURN(const Tensor out, ReplaceWithList(op, dtype, count));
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
  return ReplaceWithEye(op, op.Type("X").WithLayout(Layout::kPlain), op.attrs().Int("diagonal"));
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
