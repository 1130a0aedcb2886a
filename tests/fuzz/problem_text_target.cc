// Problem text, which `opserve bench` and `opserve explain` send, through to its tactics.

#include "core/base/hash.h"
#include "core/formats/problem_text/problem_text.h"
#include "tests/fuzz/graph_mutator.h"
#include "tests/fuzz/invariants.h"
#include "tests/fuzz/runner.h"
#include "tests/fuzz/targets.h"
#include "tests/fuzz/text_mutator.h"

namespace opserve::fuzz {
namespace {

absl::StatusOr<std::vector<Problem>> Parse(std::string_view text) {
  return ParseProblems(text, SmallPlatform().ops(), SmallPlatform().allocator());
}

void Run(std::string_view text) {
  const absl::StatusOr<std::vector<Problem>> problems = Parse(text);
  if (!Accepted(problems.status()) || problems->empty()) return;
  Accepted(Parse(ToString(problems->back())).status());
  RunTactics(problems->back(), Checksum(text));
}

std::string Mutate(std::string_view text, Rng& rng) {
  // The canonical form has outputs, layouts and derived attributes to change.
  if (rng.OneIn(8)) {
    const absl::StatusOr<std::vector<Problem>> problems = Parse(text);
    if (problems.ok() && !problems->empty()) return MutateText(ToString(rng.Pick(*problems)), rng);
  }
  return rng.OneIn(3) ? MutateGraphText(text, rng) : MutateText(text, rng);
}

}  // namespace

const Target kProblemTextTarget = {"problem_text", Run, Mutate};

}  // namespace opserve::fuzz
