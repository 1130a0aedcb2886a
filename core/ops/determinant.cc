#include <algorithm>
#include <cmath>

#include "core/graph/eager_context.h"
#include "core/ops/ops.h"

namespace opserve {
namespace {

// Gaussian elimination with partial pivoting, which destroys the matrix.
absl::StatusOr<double> Eliminate(double* matrix, int64_t size, const Cancellation& cancellation) {
  double product = 1;
  for (int64_t k = 0; k < size; ++k) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    double* top = matrix + k * size;
    double* best = top;
    for (double* row = top; row < matrix + size * size; row += size) {
      if (std::abs(row[k]) > std::abs(best[k])) best = row;
    }
    if (best != top) std::swap_ranges(top, top + size, best);
    product *= best == top ? top[k] : -top[k];
    for (double* row = top + size; top[k] != 0 && row < matrix + size * size; row += size) {
      const double factor = row[k] / top[k];
      for (int64_t j = k; j < size; ++j) row[j] -= factor * top[j];
    }
  }
  return product;
}

// Eager because its time is cubic, and only an eager op can be cancelled midway.
absl::Status RunDeterminant(EagerContext& op) {
  const Tensor& input = op.Input("Input");
  const TensorType& type = input.type();
  if (!IsFloat(type.dtype) || type.rank() < 2 || type.shape.back() != type.shape[type.rank() - 2]) {
    return InvalidArgument("input Input must hold square matrices of floats, not ", ToString(type));
  }
  const int64_t size = type.shape.back();
  ABSL_ASSIGN_OR_RETURN(
      const Tensor out,
      op.NewOutput(type.WithShape(Shape(type.shape.begin(), type.shape.end() - 2))));
  ABSL_ASSIGN_OR_RETURN(const Tensor work, Tensor::Allocate({DType::kFloat64, {size, size}},
                                                            op.services().allocator, "a matrix"));
  for (int64_t index = 0; index < out.type().elements(); ++index) {
    for (int64_t i = 0; i < size * size; ++i) {
      work.as<double>()[i] = input.FloatAt(index * size * size + i);
    }
    ABSL_ASSIGN_OR_RETURN(const double value,
                          Eliminate(work.as<double>(), size, op.services().cancellation));
    StoreFloat(type.dtype, out.data(), index, value);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterDeterminantOps(OpRegistry& registry) {
  return registry.AddAll({OpSchema("determinant")
                              .Doc("The determinant of each matrix.")
                              .Input("Input", "[..., n, n].")
                              .Output("Out", "Without the last two dimensions.")
                              .Eager(RunDeterminant)});
}

}  // namespace opserve
