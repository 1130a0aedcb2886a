#include "core/autotune/bench/host_loops.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "core/backends/cpu/simd/targets.h"
#include "core/base/numbers.h"
#include "core/kernel/parallel.h"
#include "core/tensor/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/autotune/bench/host_loops.cc"
// clang-format off
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace opserve::bench::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;

template <typename... Vectors>
HWY_INLINE double RunChains(Vectors... chains) {
  constexpr int kRounds = 1 << 19;
  const hn::Vec<Tag> half = hn::Set(Tag(), 0.5F);
  for (int round = 0; round < kRounds; ++round) ((chains = hn::MulAdd(chains, half, half)), ...);
  [[maybe_unused]] const volatile float used = (hn::GetLane(chains) + ...);
  return 2.0 * kRounds * sizeof...(chains) * static_cast<double>(hn::Lanes(Tag()));
}

template <int... kChain>
HWY_INLINE double StartChains(std::integer_sequence<int, kChain...> /*chains*/) {
  return RunChains(hn::Iota(Tag(), kChain)...);
}

// Twelve independent chains hide the latency of two FMA units, and fit in sixteen registers.
double MultiplyAddLoop() { return StartChains(std::make_integer_sequence<int, 12>()); }

}  // namespace
}  // namespace opserve::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opserve::bench {

HWY_EXPORT(MultiplyAddLoop);

double RunMultiplyAdds() {
  std::atomic<double> operations = 0;
  ParallelFor(TeamShares(),
              [&](int64_t /*share*/) { operations += HWY_DYNAMIC_DISPATCH(MultiplyAddLoop)(); });
  return operations;
}

void CopyInParallel(const std::byte* source, std::byte* target, size_t bytes) {
  constexpr size_t kLeastShare = 65536;
  const size_t share =
      std::max(kLeastShare, RoundUp<size_t>(CeilDiv<size_t>(bytes, TeamShares()), kAlignment));
  ParallelFor(static_cast<int64_t>(CeilDiv(bytes, share)), [&](int64_t index) {
    const size_t start = index * share;
    std::memcpy(target + start, source + start, std::min(share, bytes - start));
  });
}

}  // namespace opserve::bench
#endif  // HWY_ONCE
