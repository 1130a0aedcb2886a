#include "core/compiler/plan_record.h"

namespace opserve {

void PlanRecord::Add(const TypedNode& node, const Choices& choices, size_t option) {
  const OpSchema& schema = *node.problem.schema;
  const Choices::Option& chosen = choices.options[option];
  if (schema.tunable()) tactics.push_back(chosen.candidate.tactic.id);
  if (choices.fallback && (fallbacks.empty() || fallbacks.back() != node.label)) {
    fallbacks.push_back(node.label);
  }
  if (choices.outcome) {
    ++first_lookups[schema.family()][*choices.outcome];
    ++later_lookups[schema.family()][choices.later];
  }
  saved_seconds += chosen.saved_seconds;
  absl::StrAppend(&versions, chosen.candidate.provider->version(), "\n");
}

}  // namespace opserve
