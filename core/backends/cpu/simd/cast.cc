// Casts among the dtypes that C++ has.

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/backends/cpu/simd/provider.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"

namespace opserve::simd {
namespace {

template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return std::isnan(value) ? 0 : Limits::min();
  } else {
    return static_cast<To>(value);
  }
}

using CastLoop = void (*)(const KernelArgs&, int64_t begin, int64_t end);

template <typename From, typename To>
void CastRange(const KernelArgs& args, int64_t begin, int64_t end) {
  // A client may send any byte as a bool.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  const auto* const in = args.input<Stored>();
  To* const out = args.output<To>();
  for (int64_t i = begin; i < end; ++i) out[i] = Convert<To>(static_cast<From>(in[i]));
}

// For the rows that a float16 model takes from its tables. Without F16C, each is a library call.
__attribute__((target_clones("arch=x86-64-v3", "default"))) void WidenRange(const KernelArgs& args,
                                                                            int64_t begin,
                                                                            int64_t end) {
  std::copy_n(args.input<_Float16>() + begin, end - begin, args.output<float>() + begin);
}

template <typename Visitor>
CastLoop WithType(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kFloat32:
      return visitor(float{});
    case DType::kFloat64:
      return visitor(double{});
    case DType::kInt8:
      return visitor(int8_t{});
    case DType::kUInt8:
      return visitor(uint8_t{});
    case DType::kInt32:
      return visitor(int32_t{});
    case DType::kInt64:
      return visitor(int64_t{});
    case DType::kBool:
      return visitor(bool{});
    default:
      return nullptr;
  }
}

CastLoop FindLoop(const Problem& problem) {
  if (problem.dtype() == DType::kFloat16 && problem.output().dtype == DType::kFloat32)
    return WidenRange;
  return WithType(problem.dtype(), [&]<typename From>(From) {
    return WithType(problem.output().dtype,
                    []<typename To>(To) -> CastLoop { return CastRange<From, To>; });
  });
}

bool Supports(const Problem& problem, Layout layout) {
  return layout == Layout::kPlain && FindLoop(problem) != nullptr;
}

std::unique_ptr<Kernel> Prepare(const Problem& problem, Layout /*layout*/) {
  return MakeKernel([loop = FindLoop(problem),
                     count = problem.output().elements()](const KernelArgs& args) {
    ParallelFor(CeilDiv(count, kParallelElements), count > kParallelElements, [&](int64_t task) {
      const int64_t begin = task * kParallelElements;
      loop(args, begin, std::min(begin + kParallelElements, count));
    });
    return absl::OkStatus();
  });
}

}  // namespace

void RegisterCastKernels(KernelRegistry& registry) {
  Register(registry, "cast", kAllDTypes, {"cast", Supports, Prepare});
}

}  // namespace opserve::simd
