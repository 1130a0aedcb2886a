#ifndef OPSERVE_CORE_COMPILER_EXPLAIN_H_
#define OPSERVE_CORE_COMPILER_EXPLAIN_H_

#include <string>
#include <vector>

#include "core/compiler/kernel_chooser.h"

namespace opserve {

// Why a problem runs the tactic that it does.
struct Explanation {
  struct Candidate {
    Measurement measurement;  // Only its tactic and version, unless it is `measured`.
    bool measured = false;
    std::string layouts;    // Such as "nhwc,plain -> nhwc".
    std::string banned_by;  // The rule that keeps it out, if any.
    bool wins = false;      // Among those with its layouts.
    std::string verdict;
  };

  std::string device;
  std::string problem;
  std::string family;
  std::vector<Candidate> candidates;  // The usable ones first, by time.
  // The fastest of those that win. A plan takes another if that saves reorders. Empty if none may
  // run.
  std::string winner;
  std::string why;
};

// Measures nothing. `cache` is null if tuning is off.
absl::StatusOr<Explanation> Explain(const Problem& problem, const PlanContext& context,
                                    const TuningCache* cache);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_EXPLAIN_H_
