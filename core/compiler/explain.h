#ifndef OPSERVE_CORE_COMPILER_EXPLAIN_H_
#define OPSERVE_CORE_COMPILER_EXPLAIN_H_

#include <string>
#include <vector>

#include "core/compiler/kernel_chooser.h"

namespace opserve {

struct CacheEntry;

// Says which tactic runs a problem, and why each of the others does not.
struct Explanation {
  struct Candidate {
    Measurement measurement;  // Unless `measured`, only its tactic and version are set.
    bool measured = false;
    std::string layouts;    // Such as "nhwc,plain -> nhwc".
    std::string banned_by;  // The rule that excludes it, if any.
    bool wins = false;      // It is the best of the candidates with the same layouts.
    std::string verdict;
  };

  std::string device;
  std::string problem;
  std::string family;
  std::vector<Candidate> candidates;  // Those that may run come first, ordered by time.
  // The fastest candidate with `wins` set, or empty if none may run. A plan uses another winner if
  // that saves reorders.
  std::string winner;
  std::string why;
};

// Explains the choice from what is in the cache, and measures nothing. It takes every size of a
// tensor that is not a constant to be free.
absl::StatusOr<Explanation> Explain(const Problem& problem, const CompileContext& context);

// For an entry that is no op's problem, such as a whole plan or an error budget's choice.
Explanation ExplainEntry(const CacheEntry& entry);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_EXPLAIN_H_
