// Dynamic programming, which is exact on chains and trees. Where a value has several readers, each
// carries an equal share of its cost on the way forward, and the way back settles on one layout.

#include "core/runtime/layout_choice.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <limits>

namespace opserve {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kStepSeconds = 2e-6;

using PerLayout = std::array<double, kAllLayouts.size()>;
using LayoutSet = std::bitset<kAllLayouts.size()>;

size_t Index(Layout layout) { return static_cast<size_t>(layout); }

class Solver {
 public:
  Solver(const TypedGraph& graph, std::span<const std::vector<LayoutOption>> options,
         double bytes_per_second)
      : graph_(graph), options_(options), bytes_per_second_(bytes_per_second) {}

  std::vector<size_t> Solve() const { return ChooseBackward(CostForward()); }

 private:
  double Reorder(ValueId id, Layout from, Layout to) const {
    const TypedValue& value = graph_.values[id];
    // Constants are reordered once, when planning.
    if (value.constant || SameOrder(from, to, value.type.shape)) return 0;
    return kStepSeconds + 2 * static_cast<double>(value.type.bytes()) / bytes_per_second_;
  }

  // For each option of each node, its time with its share of everything before it.
  std::vector<Floats> CostForward() const {
    const std::vector<int> uses = graph_.CountUses();
    PerLayout unmade;
    unmade.fill(kInfinity);
    PerLayout given = unmade;
    given[Index(Layout::kPlain)] = 0;
    std::vector<PerLayout> made(graph_.values.size(), given);
    std::vector<Floats> costs(graph_.nodes.size());
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const TypedNode& node = graph_.nodes[index];
      int readers = 0;
      for (const ValueId output : node.outputs) {
        made[output] = unmade;
        readers += uses[output];
      }
      for (const LayoutOption& option : options_[index]) {
        double cost = option.seconds;
        for (size_t i = 0; i < node.inputs.size(); ++i) {
          cost += Cheapest(node.inputs[i], made[node.inputs[i]], option.inputs[i]);
        }
        costs[index].push_back(cost);
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          double& best = made[node.outputs[i]][Index(option.outputs[i])];
          best = std::min(best, cost / std::max(readers, 1));
        }
      }
    }
    return costs;
  }

  double Cheapest(ValueId id, const PerLayout& made, Layout wanted) const {
    double cheapest = kInfinity;
    for (const Layout layout : kAllLayouts) {
      if (made[Index(layout)] == kInfinity) continue;
      cheapest = std::min(cheapest, made[Index(layout)] + Reorder(id, layout, wanted));
    }
    return cheapest;
  }

  double Deliver(ValueId id, Layout made, LayoutSet wanted) const {
    double seconds = 0;
    for (const Layout layout : kAllLayouts) {
      if (wanted[Index(layout)]) seconds += Reorder(id, made, layout);
    }
    return seconds;
  }

  std::vector<size_t> ChooseBackward(std::vector<Floats> costs) const {
    std::vector<LayoutSet> wanted(graph_.values.size());
    for (const ValueId output : graph_.outputs) wanted[output].set(Index(Layout::kPlain));
    std::vector<size_t> chosen(graph_.nodes.size());
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const TypedNode& node = graph_.nodes[index];
      const std::vector<LayoutOption>& options = options_[index];
      for (size_t option = 0; option < options.size(); ++option) {
        for (size_t i = 0; i < node.outputs.size(); ++i) {
          const ValueId output = node.outputs[i];
          costs[index][option] += Deliver(output, options[option].outputs[i], wanted[output]);
        }
      }
      chosen[index] = std::ranges::min_element(costs[index]) - costs[index].begin();
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        wanted[node.inputs[i]].set(Index(options[chosen[index]].inputs[i]));
      }
    }
    return chosen;
  }

  const TypedGraph& graph_;
  std::span<const std::vector<LayoutOption>> options_;
  double bytes_per_second_;
};

}  // namespace

std::vector<size_t> ChooseLayouts(const TypedGraph& graph,
                                  std::span<const std::vector<LayoutOption>> options,
                                  double bytes_per_second) {
  return Solver(graph, options, bytes_per_second).Solve();
}

}  // namespace opserve
