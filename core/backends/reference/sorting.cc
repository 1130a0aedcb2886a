#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"
#include "core/ops/reduction.h"

namespace opserve::reference {
namespace {

constexpr int64_t kNanKey = std::numeric_limits<int64_t>::max();

// An integer that orders as the element does, with NaN above all.
int64_t SortKey(const Reader& in, DType dtype, int64_t index) {
  if (!IsFloat(dtype)) return InOrder(dtype, in.Int(index));
  const double value = in.Float(index);
  if (std::isnan(value)) return kNanKey;
  const auto magnitude = std::bit_cast<int64_t>(std::abs(value));
  return value < 0 ? -magnitude : magnitude;
}

template <bool kLargest>
absl::Status ArgExtreme(const Problem& problem, const KernelArgs& args) {
  const Lines lines = LinesAlongAxis(problem, problem.input());
  const bool floats = IsFloat(problem.dtype());
  const bool last = problem.attrs.Bool("select_last_index");
  const Reader in(problem, args);
  const Writer out(problem, args);
  ParallelFor(lines.count(), problem.input().elements() > 4096, [&](int64_t line) {
    const int64_t first = lines.Offset(line);
    int64_t best = 0;
    int64_t best_key = std::numeric_limits<int64_t>::min();
    for (int64_t i = 0; i < lines.length; ++i) {
      int64_t key = SortKey(in, problem.dtype(), first + i * lines.inner);
      if (!kLargest && !(floats && key == kNanKey)) key = ~key;
      if (key > best_key || (last && key == best_key)) {
        best = i;
        best_key = key;
      }
    }
    out.SetInt(line, best);
  });
  return absl::OkStatus();
}

using KeyAndPosition = std::pair<int64_t, int64_t>;

size_t TopKScratch(const Problem& problem) {
  return problem.input().elements() * sizeof(KeyAndPosition);
}

absl::Status TopK(const Problem& problem, const KernelArgs& args) {
  const Lines lines = LinesAlongAxis(problem, problem.input());
  const Lines kept = LinesAlongAxis(problem, problem.output());
  const bool largest = problem.attrs.Bool("largest");
  const size_t size = SizeOf(problem.dtype());
  const Reader in(problem, args);
  ParallelFor(lines.count(), problem.input().elements() > 4096, [&](int64_t line) {
    KeyAndPosition* const order = static_cast<KeyAndPosition*>(args.scratch) + line * lines.length;
    const int64_t first = lines.Offset(line);
    for (int64_t i = 0; i < lines.length; ++i) {
      const int64_t key = SortKey(in, problem.dtype(), first + i * lines.inner);
      order[i] = {largest ? ~key : key, i};
    }
    std::partial_sort(order, order + kept.length, order + lines.length);
    for (int64_t i = 0; i < kept.length; ++i) {
      const int64_t target = kept.Offset(line, i);
      std::memcpy(args.output<std::byte>() + target * size,
                  args.input<std::byte>() + (first + order[i].second * lines.inner) * size, size);
      args.output<int64_t>(1)[target] = order[i].second;
    }
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterSortingKernels(KernelRegistry& registry) {
  Register(registry, "arg_max", kAllDTypes, ArgExtreme<true>);
  Register(registry, "arg_min", kAllDTypes, ArgExtreme<false>);
  Register(registry, "top_k_v2", kAllDTypes, TopK, TopKScratch);
}

}  // namespace opserve::reference
