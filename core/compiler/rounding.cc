#include "core/compiler/rounding.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "core/base/hash.h"
#include "core/compiler/candidate_set.h"

namespace opserve {
namespace {

bool IsPinned(const Problem& problem, const CompileContext& context) {
  const auto is_pin = [](const Rule& rule) { return rule.action == Rule::Action::kPin; };
  if (!context.has_rules() || std::ranges::none_of(context.rules->rules(), is_pin)) return false;
  const CandidateSet set(problem, TiersOf(context).front(), /*all_backends=*/true, context);
  const DeviceInfo& device = context.SiteOf(TiersOf(context).front().on_host).device.info();
  return std::ranges::any_of(set.Allowed(), [&](size_t index) {
    return context.rules->IsPinned(device, problem, set.candidates()[index]);
  });
}

bool MayRound(Problem problem, Approximation approximation, const CompileContext& context) {
  if (!problem.schema->has(kMatrixProduct) || problem.dtype() != DType::kFloat32 ||
      problem.inputs.size() < 2 || !problem.inputs[1].constant || problem.HasEmptyOperand() ||
      IsPinned(problem, context)) {
    return false;
  }
  problem.math.approximation = approximation;
  const CandidateSet set(problem, TiersOf(context).front(), /*all_backends=*/false, context);
  return std::ranges::any_of(set.Allowed(), [&](size_t index) {
    return absl::StrContains(set.candidates()[index].tactic.id, Name(approximation));
  });
}

}  // namespace

OpId OpIdOf(std::string_view label) { return Checksum(label); }

Rounding::Rounding(ApproximateOps ops) : ops_(std::move(ops)) {
  for (const auto& [op, approximation] : ops_) absl::StrAppend(&key_, op, Name(approximation), " ");
  key_ = ContentDigest(key_);
}

Approximation Rounding::Of(OpId op) const {
  const auto found = ops_.find(op);
  return found == ops_.end() ? others_ : found->second;
}

void ApplyRounding(const Rounding& rounding, const CompileContext& context, TypedGraph& graph) {
  for (TypedNode& node : graph.nodes) {
    const Approximation approximation = rounding.Of(OpIdOf(node.label));
    if (approximation != Approximation::kNone && node.problem.schema->tunable() &&
        MayRound(ExampleOf(node.problem), approximation, context)) {
      node.problem.math.approximation = approximation;
    }
  }
}

}  // namespace opserve
