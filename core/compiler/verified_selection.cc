#include "core/compiler/verified_selection.h"

#include "absl/container/flat_hash_set.h"
#include "core/autotune/engine_check.h"

namespace opserve {
namespace {

// Returns false at the first that fails.
absl::StatusOr<bool> CheckEngines(const KernelAssignment& assignment, const CompileContext& context,
                                  bool exact, absl::flat_hash_set<std::string>& checked) {
  for (size_t i = 0; i < assignment.nodes.size(); ++i) {
    const BoundNode& node = assignment.nodes[i];
    const KernelChoices& choices = node.op->choices;
    if (choices.options.empty()) continue;
    const KernelOption& option = choices.options[assignment.layouts.options[i]];
    if (option.candidate.tactic.engine.empty()) continue;
    if (!exact && !NeedsCheck(node.problem(), choices, option, context)) continue;
    if (!checked.insert(node.op->query.text + option.candidate.tactic.id).second) continue;
    const absl::StatusOr<bool> passed = CheckEngine(
        node.problem(), option.candidate,
        {context.platform, context.site, context.host, context.cancellation}, *context.verdicts);
    if (!passed.ok()) return WithContext(passed.status(), absl::StrCat("verifying ", node.label));
    if (!*passed) return false;
  }
  return true;
}

}  // namespace

bool NeedsCheck(const Problem& problem, const KernelChoices& choices, const KernelOption& option,
                const CompileContext& context) {
  return context.verdicts != nullptr && choices.estimated &&
         !option.candidate.tactic.engine.empty() &&
         context.verdicts->Passed(context.site.device, problem, option.candidate) != true;
}

absl::StatusOr<Selection> SelectVerified(const CompiledGraph& compiled, const Sizes& sizes,
                                         const CompileContext& context, const BoundOps* previous,
                                         bool exact) {
  absl::flat_hash_set<std::string> checked;
  // Each round that fails excludes a tactic, so there is a last one.
  while (true) {
    ABSL_ASSIGN_OR_RETURN(Selection selection, Select(compiled, sizes, context, previous));
    if (context.verdicts == nullptr) return selection;
    ABSL_ASSIGN_OR_RETURN(const bool passed,
                          CheckEngines(selection.assignment, context, exact, checked));
    if (passed) return selection;
  }
}

}  // namespace opserve
