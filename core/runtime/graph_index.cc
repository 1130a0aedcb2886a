#include "core/runtime/graph_index.h"

#include <algorithm>
#include <utility>

namespace opserve {
namespace {

// Where an op pins a size, each shape has a graph of its own, and trying them all would take longer
// than compiling another.
constexpr size_t kMaxVariants = 64;

}  // namespace

std::optional<GraphIndex::Match> GraphIndex::Find(std::string_view segment,
                                                  uint64_t rules_generation,
                                                  std::span<const int64_t> sizes) {
  std::vector<Variant> variants;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = segments_.find(segment); found != segments_.end()) {
      variants = found->second;
    }
  }
  for (const Variant& variant : variants) {
    std::shared_ptr<const CompiledGraph> graph = variant.graph.lock();
    if (graph == nullptr || variant.rules_generation != rules_generation) continue;
    if (std::optional<Sizes> solved = graph->Match(sizes)) {
      return Match{std::move(graph), *std::move(solved), variant.latest.lock()};
    }
  }
  return std::nullopt;
}

bool GraphIndex::HasPlan(std::string_view segment) const {
  const std::scoped_lock lock(mutex_);
  const auto found = segments_.find(segment);
  return found != segments_.end() && std::ranges::any_of(found->second, [](const Variant& variant) {
           return !variant.latest.expired();
         });
}

void GraphIndex::Record(const PlanRecipe& recipe, const PlanPtr& plan) {
  const auto is_gone = [](const Variant& variant) { return variant.graph.expired(); };
  const std::scoped_lock lock(mutex_);
  if (segments_.size() >= next_sweep_) {
    absl::erase_if(segments_,
                   [&](const auto& entry) { return std::ranges::all_of(entry.second, is_gone); });
    next_sweep_ = 2 * segments_.size() + 64;
  }
  std::vector<Variant>& variants = segments_[recipe.key.segment()];
  std::erase_if(variants, [&](const Variant& variant) {
    return is_gone(variant) ||
           (!variant.graph.owner_before(recipe.graph) && !recipe.graph.owner_before(variant.graph));
  });
  variants.insert(variants.begin(), {recipe.graph, recipe.rules_generation, plan});
  if (variants.size() > kMaxVariants) variants.pop_back();
}

void GraphIndex::EraseByPrefix(std::string_view prefix) {
  const std::scoped_lock lock(mutex_);
  absl::erase_if(segments_, [&](const auto& entry) { return entry.first.starts_with(prefix); });
}

}  // namespace opserve
