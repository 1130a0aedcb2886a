#include "core/autotune/bench/repetition.h"

#include <algorithm>
#include <vector>

#include "core/base/stopwatch.h"

namespace opserve::bench {

absl::StatusOr<Samples> Repeat(const Repetition& repetition, double limit_seconds,
                               const Cancellation& cancellation,
                               absl::FunctionRef<absl::StatusOr<double>()> time) {
  ABSL_RETURN_IF_ERROR(time().status());
  const Stopwatch watch;
  std::vector<double> seconds;
  const auto enough = [&] {
    const int64_t count = std::ssize(seconds);
    if (count == kMaxRepeats || watch.seconds() >= limit_seconds) return true;
    if (repetition.fixed > 0) return count == repetition.fixed;
    return count >= repetition.least && watch.seconds() >= repetition.seconds;
  };
  do {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    ABSL_ASSIGN_OR_RETURN(seconds.emplace_back(), time());
  } while (!enough());
  std::ranges::sort(seconds);
  const size_t count = seconds.size();
  return Samples{std::ssize(seconds), seconds[0],
                 (seconds[(count - 1) / 2] + seconds[count / 2]) / 2};
}

}  // namespace opserve::bench
