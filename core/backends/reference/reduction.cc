// Reductions, and running sums and products.

#include "core/ops/reduction.h"

#include <algorithm>
#include <cmath>

#include "core/backends/reference/provider.h"
#include "core/kernel/parallel.h"

namespace opserve::reference {
namespace {

enum class Fold : uint8_t { kSum, kMean, kProduct, kMax, kMin };

// Combines elements of any dtype: floats in float64, and integers in wrapping int64.
class Accumulator {
 public:
  Accumulator(Fold fold, DType dtype) : fold_(fold), dtype_(dtype) {
    if (fold == Fold::kProduct) real_ = 1;
    if (fold == Fold::kMin) real_ = HUGE_VAL;
    if (fold == Fold::kMax) real_ = dtype == DType::kBool ? 0 : -HUGE_VAL;
    // Storing saturates an infinity to the dtype's own limit.
    int64_t storage = 0;
    StoreFloat(dtype, &storage, 0, real_);
    integer_ = LoadInt(dtype, &storage, 0);
  }

  void Add(const Reader& in, int64_t index) {
    ++count_;
    IsFloat(dtype_) ? AddFloat(in.Float(index)) : AddInt(in.Int(index));
  }

  void Write(const Writer& out, int64_t index) const {
    const int64_t divisor = fold_ == Fold::kMean ? count_ : 1;
    if (IsFloat(dtype_)) return out.SetFloat(index, real_ / static_cast<double>(divisor));
    const int64_t parts = std::max<int64_t>(divisor, 1);
    out.SetInt(index, IsUnsigned(dtype_)
                          ? static_cast<int64_t>(static_cast<uint64_t>(integer_) / parts)
                          : integer_ / parts);
  }

 private:
  void AddFloat(double x) {
    if (fold_ == Fold::kSum || fold_ == Fold::kMean) {
      real_ += x;
    } else if (fold_ == Fold::kProduct) {
      real_ *= x;
    } else if (std::isnan(x) || (fold_ == Fold::kMax ? x > real_ : x < real_)) {
      real_ = x;
    }
  }

  void AddInt(int64_t x) {
    if (fold_ == Fold::kSum || fold_ == Fold::kMean) {
      integer_ = static_cast<int64_t>(static_cast<uint64_t>(integer_) + x);
    } else if (fold_ == Fold::kProduct) {
      integer_ = static_cast<int64_t>(static_cast<uint64_t>(integer_) * x);
    } else if ((InOrder(dtype_, x) > InOrder(dtype_, integer_)) == (fold_ == Fold::kMax)) {
      integer_ = x;
    }
  }

  Fold fold_;
  DType dtype_;
  double real_ = 0;
  int64_t integer_;
  int64_t count_ = 0;
};

template <Fold kFold>
absl::Status Reduce(const Problem& problem, const KernelArgs& args) {
  const Lines lines = ReducedLines(problem);
  const Reader in(problem, args);
  const Writer out(problem, args);
  ParallelFor(lines.count(), problem.input().elements() > 4096, [&](int64_t line) {
    Accumulator total(kFold, problem.dtype());
    const int64_t first = lines.Offset(line);
    for (int64_t i = 0; i < lines.length; ++i) total.Add(in, first + i * lines.inner);
    total.Write(out, line);
  });
  return absl::OkStatus();
}

template <Fold kFold>
absl::Status Scan(const Problem& problem, const KernelArgs& args) {
  const Lines lines = LinesAlongAxis(problem, problem.input());
  const bool exclusive = problem.attrs.Bool("exclusive");
  const bool reverse = problem.attrs.Bool("reverse");
  const Reader in(problem, args);
  const Writer out(problem, args);
  ParallelFor(lines.count(), problem.input().elements() > 4096, [&](int64_t line) {
    Accumulator total(kFold, problem.dtype());
    const int64_t first = lines.Offset(line);
    for (int64_t i = 0; i < lines.length; ++i) {
      const int64_t index = first + (reverse ? lines.length - 1 - i : i) * lines.inner;
      if (exclusive) total.Write(out, index);
      total.Add(in, index);
      if (!exclusive) total.Write(out, index);
    }
  });
  return absl::OkStatus();
}

}  // namespace

void RegisterReductionKernels(KernelRegistry& registry) {
  Register(registry, "reduce_sum", kNumberDTypes, Reduce<Fold::kSum>);
  Register(registry, "reduce_mean", kNumberDTypes, Reduce<Fold::kMean>);
  Register(registry, "reduce_prod", kNumberDTypes, Reduce<Fold::kProduct>);
  Register(registry, "reduce_max", kAllDTypes, Reduce<Fold::kMax>);
  Register(registry, "reduce_min", kAllDTypes, Reduce<Fold::kMin>);
  Register(registry, "cumsum", kNumberDTypes, Scan<Fold::kSum>);
  Register(registry, "cumprod", kNumberDTypes, Scan<Fold::kProduct>);
}

}  // namespace opserve::reference
