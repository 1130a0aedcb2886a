#include "core/ops/quantization.h"

#include <algorithm>
#include <mutex>

#include "core/backends/cpu/simd/byte_loops.h"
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

bool InAnyLayout(const Problem& /*problem*/, Layout /*layout*/) { return true; }

// Calls loop(args, first, count) for each chunk of the output's elements.
template <typename Loop>
std::unique_ptr<Kernel> ForEachChunk(const Problem& problem, Loop loop) {
  return MakeKernel([loop, count = problem.output().elements()](const KernelArgs& args) {
    ParallelFor(CeilDiv(count, kChunk), count > kParallelElements, [&](int64_t task) {
      loop(args, task * kChunk, std::min(kChunk, count - task * kChunk));
    });
    return absl::OkStatus();
  });
}

std::unique_ptr<Kernel> PrepareQuantize(const Problem& problem, Layout /*layout*/) {
  const uint8_t flip = FlipOf(problem.output().dtype);
  return ForEachChunk(problem, [flip](const KernelArgs& args, int64_t first, int64_t count) {
    QuantizeToBytes(args.input<float>() + first, count, *args.input<float>(1),
                    *args.input<uint8_t>(2), flip, args.output<uint8_t>() + first);
  });
}

std::unique_ptr<Kernel> PrepareDequantize(const Problem& problem, Layout /*layout*/) {
  const uint8_t flip = FlipOf(problem.dtype());
  return ForEachChunk(problem, [flip](const KernelArgs& args, int64_t first, int64_t count) {
    DequantizeBytes(args.input<uint8_t>() + first, count, *args.input<float>(1),
                    *args.input<uint8_t>(2), flip, args.output<float>() + first);
  });
}

std::unique_ptr<Kernel> PrepareAdd(const Problem& problem, Layout /*layout*/) {
  return ForEachChunk(
      problem, [params = QuantizedAddParams(problem), flip = FlipOf(problem.dtype())](
                   const KernelArgs& args, int64_t first, int64_t count) {
        AddBytes(params, args.input<uint8_t>() + first, args.input<uint8_t>(1) + first, count, flip,
                 args.output<uint8_t>() + first);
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
  Register(registry, "dequantize_affine", kBytesOnly,
           {"dequantize", HasOneScaleForBytes, PrepareDequantize});
  Register(registry, "quantized_add", kBytesOnly, {"quantized_add", InAnyLayout, PrepareAdd});
  Register(registry, "quantization_range", kFloat32Only, {"range", IsPlain, PrepareRange});
}

}  // namespace opserve::simd
