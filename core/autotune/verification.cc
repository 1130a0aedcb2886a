#include "core/autotune/verification.h"

#include <algorithm>

#include "core/autotune/comparison.h"

namespace opserve {
namespace {

// How far an outlier may move an output that does not depend on it.
constexpr double kOutlierTolerance = 1e-3;

}  // namespace

absl::StatusOr<Verifier> Verifier::Create(const TestInputs& test, const Platform& platform,
                                          ExecutionSite host) {
  ABSL_ASSIGN_OR_RETURN(const Candidate reference, platform.kernels().Reference(test.problem));
  TacticRunner runner(test.problem, test.inputs, host, platform.allocator());
  Verifier verifier;
  verifier.probes_ = ProbesFor(runner.problem());
  ABSL_ASSIGN_OR_RETURN(const TacticRunner::Trial trial, runner.Prepare(reference));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> ordinary, runner.Compute(trial));
  std::vector<Tensor> extreme(ordinary.size());
  if (!verifier.probes_.extremes.empty()) {
    ABSL_ASSIGN_OR_RETURN(extreme, runner.ComputeInLayout(trial, verifier.probes_.extremes));
  }
  for (size_t i = 0; i < ordinary.size(); ++i) {
    verifier.expected_.push_back({ordinary[i], extreme[i], TypicalSize(ordinary[i])});
  }
  return verifier;
}

absl::Status Verifier::Check(TacticRunner& runner, const TacticRunner::Trial& trial) const {
  const Problem& problem = runner.problem();
  const auto check = [&](std::string_view data, std::span<const Probe> probes,
                         const auto& compare) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> actual, runner.ComputeInLayout(trial, probes));
    for (size_t i = 0; i < actual.size(); ++i) {
      const Tolerance tolerance = {ToleranceOf(actual[i].type().dtype, problem.math),
                                   expected_[i].typical};
      const std::string mismatch = compare(actual[i], expected_[i], tolerance);
      if (!mismatch.empty()) return Internal("wrong result", data, ": ", mismatch);
    }
    return absl::OkStatus();
  };
  const auto ordinary = [](const Tensor& actual, const Expected& expected,
                           const Tolerance& tolerance) {
    return FindMismatch(actual, expected.ordinary, tolerance);
  };
  const auto extreme = [&](const Tensor& actual, const Expected& expected, Tolerance tolerance) {
    // A softmax weight may underflow to 0 in float32 but not in the reference's float64, and 0
    // times infinity is NaN.
    tolerance.nan_for_infinity = problem.schema->has(kWeighsBySoftmax);
    return FindMismatch(actual, expected.extreme, tolerance);
  };
  // The outliers stand where the NaNs stood. An output that the NaNs did not change does not depend
  // on those elements, so the outliers must not change it either.
  const auto unaffected = [](const Tensor& actual, const Expected& expected, Tolerance tolerance) {
    tolerance.relative = std::max(tolerance.relative, kOutlierTolerance);
    tolerance.only_where_equal = expected.extreme;
    return FindMismatch(actual, expected.ordinary, tolerance);
  };
  ABSL_RETURN_IF_ERROR(check("", {}, ordinary));
  if (probes_.extremes.empty()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(check(" with NaN and infinities", probes_.extremes, extreme));
  return check(" beside an outlier", probes_.outliers, unaffected);
}

}  // namespace opserve
