#include "core/autotune/bench/peak.h"

#include <algorithm>

#include "core/autotune/bench/host_loops.h"
#include "core/autotune/bench/inputs.h"
#include "core/autotune/bench/op_traits.h"
#include "core/base/stopwatch.h"
#include "core/formats/problem_text/problem_text.h"

namespace opserve::bench {
namespace {

constexpr double kTimingLimitSeconds = 1;

double Rate(double work, const Samples& samples) {
  return samples.min_seconds > 0 ? work / samples.min_seconds : 0;
}

// The best rate among the device's tactics. A tactic that fails is ignored.
absl::StatusOr<double> BestRate(const std::string& text, double (*count)(const Problem&),
                                const PeakContext& context) {
  HostAllocator& allocator = context.platform.allocator();
  ABSL_ASSIGN_OR_RETURN(const std::vector<Problem> problems,
                        ParseProblems(text, context.platform.ops(), allocator));
  const std::vector<Candidate> candidates =
      context.platform.kernels().List(problems.at(0), context.site.device.info().backends);
  if (candidates.empty()) return 0;
  ABSL_ASSIGN_OR_RETURN(const TestInputs test, MakeTestInputs(problems[0], allocator, InputRange));
  TacticRunner runner(test.problem, test.inputs, context.site, allocator);
  double best = 0;
  for (const Candidate& candidate : candidates) {
    ABSL_RETURN_IF_ERROR(context.cancellation.Check());
    const absl::StatusOr<TacticRunner::Trial> trial = runner.Prepare(candidate);
    if (!trial.ok()) continue;
    const absl::StatusOr<Samples> samples =
        Repeat({.fixed = 5}, kTimingLimitSeconds, context.cancellation,
               [&] { return runner.Time(*trial); });
    if (samples.ok()) best = std::max(best, Rate(count(test.problem), *samples));
  }
  return best;
}

// Times square matrix products of doubling size, until the rate stops rising or they take too long.
absl::StatusOr<double> BestProductRate(DType dtype, bool tf32, const PeakContext& context) {
  double best = 0;
  for (int side = 256; side <= 4096; side *= 2) {
    const Stopwatch watch;
    const std::string type = ToString(TensorType{dtype, {side, side}});
    const absl::StatusOr<double> rate = BestRate(
        absl::StrCat("matmul_v2 X=", type, " Y=", type, tf32 ? " tf32" : ""), CountFlops, context);
    if (absl::IsResourceExhausted(rate.status())) break;
    ABSL_RETURN_IF_ERROR(rate.status());
    // Nothing is gained once a larger product is hardly faster.
    const bool saturated = *rate <= 1.05 * best;
    best = std::max(best, *rate);
    if (saturated || watch.seconds() > 2 * kTimingLimitSeconds) break;
  }
  return best;
}

}  // namespace

absl::StatusOr<double> PeakFlopsPerSecond(DType dtype, bool tf32, const PeakContext& context) {
  if (!context.site.device.info().is_host()) return BestProductRate(dtype, tf32, context);
  if (dtype != DType::kFloat32) return 0;
  double operations = 0;
  const auto run = [&] {
    operations = RunMultiplyAdds();
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(const Samples samples,
                        Repeat({}, kTimingLimitSeconds, context.cancellation,
                               [&] { return context.site.stream.Time(run); }));
  return Rate(operations, samples);
}

absl::StatusOr<double> PeakBytesPerSecond(double bytes, const Repetition& repetition,
                                          double limit_seconds, const PeakContext& context) {
  const auto half = static_cast<size_t>(bytes / 2);
  Device& device = context.site.device;
  if (!device.info().is_host()) {
    const size_t elements = std::max<size_t>(half / sizeof(float), 1);
    return BestRate(absl::StrCat("relu X=float32[", elements, "]"), CountBytes, context);
  }
  ABSL_ASSIGN_OR_RETURN(const Buffer source, device.Allocate(half, "measuring a copy"));
  ABSL_ASSIGN_OR_RETURN(const Buffer target, device.Allocate(half, "measuring a copy"));
  // Pages that were never written all map to one physical page, which would make the copy too fast.
  std::fill_n(source.get(), half, std::byte{1});
  const auto run = [&] {
    CopyInParallel(source.get(), target.get(), half);
    return absl::OkStatus();
  };
  ABSL_ASSIGN_OR_RETURN(const Samples samples,
                        Repeat(repetition, limit_seconds, context.cancellation,
                               [&] { return context.site.stream.Time(run); }));
  return Rate(2 * static_cast<double>(half), samples);
}

}  // namespace opserve::bench
