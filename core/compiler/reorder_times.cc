#include "core/compiler/reorder_times.h"

#include "core/ops/reorder.h"

namespace opserve {
namespace {

// Measured times can change the choice, which may then need reorders that are not looked up yet.
constexpr int kMaxRounds = 3;
constexpr double kBannedSeconds = 100;

}  // namespace

absl::StatusOr<const BoundOp*> AddReorderOp(const Reorder& reorder, BoundGraph& graph,
                                            const CompileContext& context) {
  const TensorType from = graph.values[reorder.value].type->WithLayout(reorder.from);
  const std::span value(&reorder.value, 1);
  return graph.AddOp(KernelQuery(ReorderProblem(from, reorder.to), graph.FreeSizesOf(value, value)),
                     context);
}

double ReorderTimes::Estimate(const Reorder& reorder) const {
  constexpr double kStepSeconds = 2e-6;
  const auto bytes = static_cast<double>(graph_.values[reorder.value].type->bytes());
  return kStepSeconds + 2 * bytes / context_.site.device.info().bytes_per_second;
}

double ReorderTimes::LookUp(const Reorder& reorder) {
  const absl::StatusOr<const BoundOp*> op = AddReorderOp(reorder, graph_, context_);
  // A reorder without a kernel gets a prohibitive time. If no choice avoids it, binding fails.
  if (!op.ok()) return kBannedSeconds;
  const KernelChoices& choices = (*op)->choices;
  return choices.estimated ? Estimate(reorder) : choices.options.front().seconds;
}

double ReorderTimes::Seconds(const Reorder& reorder) const {
  const auto found = seconds_.find(reorder);
  return found == seconds_.end() ? Estimate(reorder) : found->second;
}

LayoutChoice ReorderTimes::Choose() {
  const auto seconds_of = [&](const Reorder& reorder) { return Seconds(reorder); };
  for (int round = 0;; ++round) {
    LayoutChoice choice = ChooseLayouts(graph_, graph_.nodes, seconds_of);
    // Measured times cannot be compared with estimates, so wait until all so far are measured.
    if (context_.timings == nullptr || !graph_.all_measured() || round == kMaxRounds) return choice;
    const size_t known = seconds_.size();
    for (const Reorder& reorder : choice.reorders) {
      if (!seconds_.contains(reorder)) seconds_[reorder] = LookUp(reorder);
    }
    if (seconds_.size() == known) return choice;
  }
}

}  // namespace opserve
