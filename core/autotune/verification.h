#ifndef OPSERVE_CORE_AUTOTUNE_VERIFICATION_H_
#define OPSERVE_CORE_AUTOTUNE_VERIFICATION_H_

#include <vector>

#include "core/autotune/probes.h"
#include "core/autotune/tactic_runner.h"
#include "core/base/status.h"
#include "core/kernel/platform.h"

namespace opserve {

// Checks tactics against the reference kernel's outputs for one problem's test data, with and
// without the probes. It never changes after Create, so any thread may call it with its own runner.
class Verifier {
 public:
  // Runs the reference kernel on `host`.
  static absl::StatusOr<Verifier> Create(const TestInputs& test, const Platform& platform,
                                         ExecutionSite host);

  // Returns INTERNAL if the trial's outputs are wrong. `runner` must have the problem and the
  // inputs that Create had.
  absl::Status Check(TacticRunner& runner, const TacticRunner::Trial& trial) const;

 private:
  // The reference kernel's results for one output.
  struct Expected {
    Tensor ordinary;
    Tensor extreme;  // Not set without probes.
    double typical;
  };

  Probes probes_;
  std::vector<Expected> expected_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_VERIFICATION_H_
