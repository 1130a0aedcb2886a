#include "core/ops/quantization.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "core/backends/cpu/simd/products.h"
#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

constexpr int64_t kChunk = 4096;

// One scale serves elements in any order, so these kernels take any layout.
bool HasOneScaleForBytes(const Problem& problem, Layout layout) {
  return problem.input(1).rank() == 0 && SizeOf(problem.input(2).dtype) == 1 &&
         (layout == Layout::kPlain ||
          TacticInLayout("", problem, layout).outputs.front() == layout);
}

std::unique_ptr<Kernel> PrepareQuantize(const Problem& problem, Layout /*layout*/) {
  return MakeKernel([p = AffineParams(problem), dtype = problem.output().dtype,
                     count = problem.output().elements()](const KernelArgs& args) {
    const auto zero = static_cast<float>(LoadInt(dtype, args.inputs[2], 0));
    ParallelFor(CeilDiv(count, kChunk), count > kParallelElements, [&](int64_t task) {
      const int64_t first = task * kChunk;
      QuantizeToBytes(args.input<float>() + first, std::min(kChunk, count - first),
                      *args.input<float>(1), zero, p.low, p.high, args.output<uint8_t>() + first);
    });
    return absl::OkStatus();
  });
}

template <typename T>
std::unique_ptr<Kernel> PrepareDequantize(const Problem& problem, Layout /*layout*/) {
  return MakeKernel([count = problem.output().elements()](const KernelArgs& args) {
    const T* in = args.input<T>();
    const float scale = *args.input<float>(1);
    const T zero = *args.input<T>(2);
    auto* out = args.output<float>();
    ParallelPieces(count, count > kParallelElements, [=](int64_t begin, int64_t end) {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) out[i] = static_cast<float>(in[i] - zero) * scale;
    });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> PrepareRange(const Problem& problem, Layout /*layout*/) {
  return MakeKernel([count = problem.input().elements()](const KernelArgs& args) {
    float low = 0;
    float high = 0;
    std::mutex mutex;
    ParallelPieces(count, count > kParallelElements, [&](int64_t begin, int64_t end) {
      float own_low = 0;
      float own_high = 0;
      ExtendRange(args.input<float>() + begin, end - begin, &own_low, &own_high);
      const std::scoped_lock lock(mutex);
      low = std::min(low, own_low);
      high = std::max(high, own_high);
    });
    const UInt8Range range(low, high);
    *args.output<float>(0) = range.scale;
    *args.output<uint8_t>(1) = range.zero_point;
    return absl::OkStatus();
  });
}

}  // namespace

void RegisterQuantizationKernels(KernelRegistry& registry) {
  Register(registry, "quantize_affine", kFloat32Only,
           {"quantize", HasOneScaleForBytes, PrepareQuantize});
  Register(registry, "dequantize_affine", std::array{DType::kInt8},
           {"dequantize", HasOneScaleForBytes, PrepareDequantize<int8_t>});
  Register(registry, "dequantize_affine", std::array{DType::kUInt8},
           {"dequantize", HasOneScaleForBytes, PrepareDequantize<uint8_t>});
  Register(registry, "quantization_range", kFloat32Only, {"range", IsPlain, PrepareRange});
  RegisterIntegerMatmulKernels(registry);
}

}  // namespace opserve::simd
