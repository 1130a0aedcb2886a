#include "core/autotune/engine_check.h"

#include <spdlog/spdlog.h>

#include "core/autotune/verification.h"
#include "core/base/stopwatch.h"
#include "core/kernel/interruption.h"

namespace opserve {

absl::StatusOr<bool> CheckEngine(const Problem& problem, const Candidate& candidate,
                                 const ProfileContext& context, Verdicts& verdicts) {
  const Stopwatch watch;
  const Device& device = context.site.device;
  const auto check_cancelled = [&] { return context.cancellation.Check(); };
  const Interruption interruption(check_cancelled);
  ABSL_ASSIGN_OR_RETURN(const TestInputs test,
                        MakeTestInputs(problem, context.platform.allocator()));
  TacticRunner runner(test.problem, test.inputs, context.site, context.platform.allocator());
  const absl::StatusOr<TacticRunner::Trial> trial = runner.Prepare(candidate);
  absl::Status result = trial.status();
  if (trial.ok()) {
    ABSL_ASSIGN_OR_RETURN(const Verifier verifier,
                          Verifier::Create(test, context.platform, context.host));
    result = verifier.Check(runner, *trial);
  }
  const bool ran = trial.ok() && (result.ok() || absl::IsInternal(result));
  if ((ran && !verdicts.Passed(device, problem, candidate).has_value()) || !device.Health().ok()) {
    verdicts.Add(device, problem, candidate, result);
  }
  ABSL_RETURN_IF_ERROR(device.Health());
  const std::string text = ToString(problem);
  if (result.ok()) {
    spdlog::debug("{} was verified in {:.3f} s on {}", candidate.tactic.id, watch.seconds(), text);
    return true;
  }
  if (!absl::IsInternal(result) && !absl::IsUnimplemented(result)) return result;
  spdlog::warn("{} is excluded from {}: {}", candidate.tactic.id, text, result.message());
  verdicts.Exclude(device, text, candidate);
  return false;
}

}  // namespace opserve
