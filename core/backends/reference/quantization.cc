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

absl::Status QuantizedAdd(const Problem& problem, const KernelArgs& args) {
  const QuantizedAddParams p(problem);
  const auto at = [&](size_t input, int64_t i) {
    return static_cast<float>(Reader(problem, args, input).Int(i));
  };
  for (int64_t i = 0, count = problem.output().elements(); i < count; ++i) {
    const float sum = std::fma(at(0, i), p.x_factor, std::fma(at(1, i), p.y_factor, p.offset));
    Writer(problem, args).SetFloat(i, std::fmin(std::fmax(std::nearbyint(sum), p.low), p.high));
  }
  return absl::OkStatus();
}

}  // namespace

void RegisterQuantizationKernels(KernelRegistry& registry) {
  using enum DType;
  Register(registry, "quantize_affine", std::array{kFloat32}, Quantize);
  Register(registry, "dequantize_affine", std::array{kInt8, kUInt8, kInt16, kUInt16, kInt32},
           Dequantize);
  Register(registry, "quantization_range", std::array{kFloat32}, QuantizationRange);
  Register(registry, "quantized_add", std::array{kInt8, kUInt8}, QuantizedAdd);
  RegisterQuantizedProductKernels(registry);
}

}  // namespace opserve::reference
