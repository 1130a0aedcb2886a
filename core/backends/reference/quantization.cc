#include "core/ops/quantization.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"

namespace opserve::reference {
namespace {

absl::Status Quantize(const Problem& problem, const KernelArgs& args) {
  const AffineParams p(problem);
  const Reader zero(problem, args, 2);
  const Writer out(problem, args);
  const int64_t count = problem.output().elements();
  ParallelFor(count, count > 4096, [&](int64_t i) {
    const int64_t at = p.ScaleIndex(i);
    const float steps = std::nearbyint(args.input<float>()[i] / args.input<float>(1)[at]);
    out.SetFloat(i, std::fmin(std::fmax(steps + zero.Float(at), p.low), p.high));
  });
  return absl::OkStatus();
}

absl::Status Dequantize(const Problem& problem, const KernelArgs& args) {
  const AffineParams p(problem);
  const Reader in(problem, args);
  const Reader zero(problem, args, 2);
  const int64_t count = problem.output().elements();
  ParallelFor(count, count > 4096, [&](int64_t i) {
    const int64_t at = p.ScaleIndex(i);
    args.output<float>()[i] =
        static_cast<float>(in.Int(i) - zero.Int(at)) * args.input<float>(1)[at];
  });
  return absl::OkStatus();
}

absl::Status QuantizationRange(const Problem& problem, const KernelArgs& args) {
  float low = 0;
  float high = 0;
  for (const float value : std::span(args.input<float>(), problem.input().elements())) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const UInt8Range range(low, high);
  *args.output<float>(0) = range.scale;
  *args.output<uint8_t>(1) = range.zero_point;
  return absl::OkStatus();
}

// The zero point of the factor `input` for one of its elements.
int64_t ZeroPointAt(const Problem& problem, const KernelArgs& args, size_t input, int64_t element) {
  const TensorType& zero = problem.input(input + 2);
  const int64_t index = zero.elements() == 1 ? 0
                                             : StridedOffset(element, problem.input(input).shape,
                                                             BroadcastStrides(zero.shape));
  return Reader(problem, args, input + 2).Int(index);
}

absl::Status IntegerMatmul(const Problem& problem, const KernelArgs& args) {
  const IntegerMatmulParams p(problem);
  const Reader x(problem, args, 0);
  const Reader y(problem, args, 1);
  const Writer out(problem, args);
  const int64_t count = problem.output().elements();
  ParallelFor(count, [&](int64_t i) {
    const int64_t matrix = i / p.columns / p.rows;
    const int64_t row = (p.MatrixOf(0, matrix) * p.rows + i / p.columns % p.rows) * p.depth;
    const int64_t column = p.MatrixOf(1, matrix) * p.depth * p.columns + i % p.columns;
    int64_t sum = 0;
    if (p.depth > 0) {
      const int64_t x_zero = ZeroPointAt(problem, args, 0, row);
      const int64_t y_zero = ZeroPointAt(problem, args, 1, column);
      for (int64_t k = 0; k < p.depth; ++k) {
        sum += (x.Int(row + k) - x_zero) * (y.Int(column + k * p.columns) - y_zero);
      }
    }
    out.SetInt(i, sum);
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterQuantizationKernels(KernelRegistry& registry) {
  using enum DType;
  Register(registry, "quantize_affine", std::array{kFloat32}, Quantize);
  Register(registry, "dequantize_affine", std::array{kInt8, kUInt8, kInt16, kInt32}, Dequantize);
  Register(registry, "quantization_range", std::array{kFloat32}, QuantizationRange);
  Register(registry, "matmul_integer", std::array{kInt8, kUInt8}, IntegerMatmul);
}

}  // namespace opserve::reference
