#include "core/compiler/rounding.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "core/compiler/candidate_set.h"

namespace opserve {
namespace {

bool IsPinned(const Problem& problem, const CompileContext& context) {
  const auto is_pin = [](const Rule& rule) { return rule.action == Rule::Action::kPin; };
  if (!context.has_rules() || std::ranges::none_of(context.rules->rules(), is_pin)) return false;
  const CandidateSet set(problem, TiersOf(context).front(), /*all_backends=*/true, context);
  for (size_t i = 0; i < set.candidates().size(); ++i) {
    if (set.exclusion(i) != nullptr && is_pin(*set.exclusion(i))) return true;
  }
  return false;
}

bool MayRound(Problem problem, const CompileContext& context) {
  if (!problem.schema->has(kMatrixProduct) || problem.dtype() != DType::kFloat32 ||
      problem.inputs.size() < 2 || !problem.inputs[1].constant || problem.HasEmptyOperand() ||
      IsPinned(problem, context)) {
    return false;
  }
  problem.math.int16 = true;
  const CandidateSet set(problem, TiersOf(context).front(), /*all_backends=*/false, context);
  return std::ranges::any_of(set.Allowed(), [&](size_t index) {
    return absl::StrContains(set.candidates()[index].tactic.id, "int16");
  });
}

}  // namespace

OpId OpIdOf(std::string_view label) { return Checksum(label); }

Rounding::Rounding(std::optional<std::set<OpId>> ops) : ops_(std::move(ops)) {
  if (ops_) key_ = ContentDigest(absl::StrJoin(*ops_, " "));
}

void ApplyRounding(const Rounding& rounding, const CompileContext& context, TypedGraph& graph) {
  for (TypedNode& node : graph.nodes) {
    node.problem.math.int16 = node.problem.schema->tunable() && rounding.Has(OpIdOf(node.label)) &&
                              MayRound(ExampleOf(node.problem), context);
  }
}

}  // namespace opserve
