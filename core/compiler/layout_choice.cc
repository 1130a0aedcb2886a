// Chooses layouts by dynamic programming, which is exact on chains and trees. A forward pass sums
// costs, and divides the cost of a value equally among its readers. A backward pass then picks one
// option for each node.

#include "core/compiler/layout_choice.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace opserve {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The penalty for not writing the favoured layout. It exceeds any plan's time, but is small enough
// that times added to it are not lost to rounding.
constexpr double kUnfavouredSeconds = 1e3;

using PerLayout = std::array<double, kAllLayouts.size()>;
using Costs = absl::InlinedVector<double, kAllLayouts.size()>;  // One for each option.
using LayoutSet = std::bitset<kAllLayouts.size()>;

size_t Index(Layout layout) { return static_cast<size_t>(layout); }

class Solver {
 public:
  Solver(const BoundGraph& graph, std::span<const BoundNode> nodes,
         absl::FunctionRef<double(const Reorder&)> reorder_seconds, std::optional<Layout> favoured)
      : graph_(graph), nodes_(nodes), reorder_seconds_(reorder_seconds), favoured_(favoured) {}

  LayoutChoice Solve() const { return ChooseBackward(CostForward()); }

 private:
  bool MovesData(const Reorder& reorder) const {
    const BoundValue& value = graph_.values[reorder.value];
    // Constants are reordered once, when a plan is built.
    return reorder.from != reorder.to && value.constant == nullptr &&
           !SameOrder(reorder.from, reorder.to, value.type->shape);
  }

  double Seconds(const Reorder& reorder) const {
    return MovesData(reorder) ? reorder_seconds_(reorder) : 0;
  }

  double Penalty(size_t node, const LayoutOption& option) const {
    const auto favoured = [this](const LayoutOption& any) { return any.outputs[0] == favoured_; };
    return !favoured_ || favoured(option) ||
                   std::ranges::none_of(nodes_[node].op->layouts, favoured)
               ? 0
               : kUnfavouredSeconds;
  }

  // Returns, for each option of each node, its own time plus its share of the cost of its inputs.
  std::vector<Costs> CostForward() const {
    const std::vector<int> uses = graph_.CountUses(nodes_);
    PerLayout unreachable;
    unreachable.fill(kInfinity);
    PerLayout plain_only = unreachable;
    plain_only[Index(Layout::kPlain)] = 0;
    std::vector<PerLayout> produced(graph_.values.size(), plain_only);
    std::vector<Costs> costs(nodes_.size());
    for (size_t index = 0; index < nodes_.size(); ++index) {
      const BoundNode& node = nodes_[index];
      int readers = 0;
      for (const ValueId output : node.outputs) {
        produced[output] = unreachable;
        readers += uses[output];
      }
      for (const LayoutOption& option : node.op->layouts) {
        double cost = option.seconds + Penalty(index, option);
        for (size_t i = 0; i < node.inputs.size(); ++i) {
          cost += Cheapest(node.inputs[i], produced[node.inputs[i]], option.inputs[i]);
        }
        costs[index].push_back(cost);
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          double& best = produced[node.outputs[i]][Index(option.outputs[i])];
          best = std::min(best, cost / std::max(readers, 1));
        }
      }
    }
    return costs;
  }

  double Cheapest(ValueId id, const PerLayout& produced, Layout wanted) const {
    double cheapest = kInfinity;
    for (const Layout layout : kAllLayouts) {
      if (produced[Index(layout)] == kInfinity) continue;
      cheapest = std::min(cheapest, produced[Index(layout)] + Seconds({id, layout, wanted}));
    }
    return cheapest;
  }

  double ReorderSeconds(ValueId id, Layout produced, LayoutSet wanted) const {
    double seconds = 0;
    for (const Layout layout : kAllLayouts) {
      if (wanted[Index(layout)]) seconds += Seconds({id, produced, layout});
    }
    return seconds;
  }

  void AddReorders(ValueId id, Layout produced, LayoutSet wanted, LayoutChoice& choice) const {
    for (const Layout layout : kAllLayouts) {
      if (!wanted[Index(layout)] || !MovesData({id, produced, layout})) continue;
      choice.reorders.push_back({id, produced, layout});
      choice.seconds += reorder_seconds_(choice.reorders.back());
    }
  }

  LayoutChoice ChooseBackward(std::vector<Costs> costs) const {
    std::vector<LayoutSet> wanted(graph_.values.size());
    for (const ValueId output : graph_.outputs) wanted[output].set(Index(Layout::kPlain));
    LayoutChoice choice{std::vector<size_t>(nodes_.size())};
    for (size_t index = nodes_.size(); index-- > 0;) {
      const BoundNode& node = nodes_[index];
      const std::vector<LayoutOption>& options = node.op->layouts;
      for (size_t option = 0; option < options.size(); ++option) {
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          const ValueId output = node.outputs[i];
          costs[index][option] +=
              ReorderSeconds(output, options[option].outputs[i], wanted[output]);
        }
      }
      choice.options[index] = std::ranges::min_element(costs[index]) - costs[index].begin();
      const LayoutOption& chosen = options[choice.options[index]];
      choice.seconds += chosen.seconds;
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        AddReorders(node.outputs[i], chosen.outputs[i], wanted[node.outputs[i]], choice);
      }
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        wanted[node.inputs[i]].set(Index(chosen.inputs[i]));
      }
    }
    for (const ValueId input : graph_.inputs)
      AddReorders(input, Layout::kPlain, wanted[input], choice);
    return choice;
  }

  const BoundGraph& graph_;
  std::span<const BoundNode> nodes_;
  absl::FunctionRef<double(const Reorder&)> reorder_seconds_;
  std::optional<Layout> favoured_;
};

// If each node's fastest option is all in the plain layout, no choice can be better than those.
// That is the rule for models without images, and much quicker to find.
std::optional<LayoutChoice> ChooseAllPlain(std::span<const BoundNode> nodes) {
  const auto is_plain = [](Layout layout) { return layout == Layout::kPlain; };
  LayoutChoice choice;
  choice.options.reserve(nodes.size());
  for (const BoundNode& node : nodes) {
    const auto fastest = std::ranges::min_element(node.op->layouts, {}, &LayoutOption::seconds);
    if (!std::ranges::all_of(fastest->inputs, is_plain) ||
        !std::ranges::all_of(fastest->outputs, is_plain)) {
      return std::nullopt;
    }
    choice.options.push_back(fastest - node.op->layouts.begin());
    choice.seconds += fastest->seconds;
  }
  return choice;
}

}  // namespace

LayoutChoice ChooseLayouts(const BoundGraph& graph, std::span<const BoundNode> nodes,
                           absl::FunctionRef<double(const Reorder&)> reorder_seconds,
                           std::optional<Layout> favoured) {
  if (std::optional<LayoutChoice> plain = favoured ? std::nullopt : ChooseAllPlain(nodes)) {
    return *std::move(plain);
  }
  return Solver(graph, nodes, reorder_seconds, favoured).Solve();
}

}  // namespace opserve
