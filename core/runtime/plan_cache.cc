#include "core/runtime/plan_cache.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/base/limits.h"
#include "core/tensor/spill.h"

namespace opserve {

PlanPtr PlanCache::Find(const std::string& key, Predicate is_usable) {
  const std::scoped_lock lock(mutex_);
  PlanPtr plan = Use(key);
  if (plan == nullptr || !is_usable(*plan)) return nullptr;
  ++stats_.hits;
  return plan;
}

absl::StatusOr<PlanPtr> PlanCache::FindOrBuild(const Query& query) {
  const std::pair turn(std::string(query.turn), query.measures);
  // The outdated plan stays alive during the build, so that the new one reuses its packed weights.
  PlanPtr outdated;
  for (std::unique_lock lock(mutex_);;) {
    outdated = Use(query.key);
    if (outdated != nullptr && query.is_usable(*outdated)) {
      ++stats_.hits;
      return outdated;
    }
    if (building_.insert(turn).second) break;
    build_ended_.wait_for(lock, std::chrono::milliseconds(20));
    lock.unlock();
    ABSL_RETURN_IF_ERROR(query.keep_waiting());
    lock.lock();
  }
  const absl::Cleanup end_build = [&] {
    const std::scoped_lock lock(mutex_);
    building_.erase(turn);
    build_ended_.notify_all();
  };
  ABSL_ASSIGN_OR_RETURN(PlanPtr built, query.build(outdated));
  std::vector<PlanPtr> removed;
  const std::scoped_lock lock(mutex_);
  ++stats_.misses;
  // A tuned plan may have arrived during the build. A provisional one must not replace it.
  const PlanPtr current = Use(query.key);
  const bool superseded = built->provisional() && current != nullptr && current != outdated &&
                          !current->provisional() && query.is_usable(*current);
  if (!superseded) Put(built, removed);
  return built;
}

bool PlanCache::ReplaceProvisional(const PlanPtr& better) {
  std::vector<PlanPtr> removed;
  const std::scoped_lock lock(mutex_);
  const auto old = entries_.find(better->recipe.key.text);
  if (old == entries_.end() || !old->second.plan->provisional()) return false;
  Put(better, removed);
  ++stats_.swaps;
  return true;
}

void PlanCache::EraseByPrefix(std::string_view key_prefix) {
  EraseIf([&](const CachedPlan& plan) { return plan.recipe.key.text.starts_with(key_prefix); });
}

void PlanCache::EraseIf(Predicate matches) {
  std::vector<PlanPtr> removed;
  const std::scoped_lock lock(mutex_);
  for (auto next = order_.begin(); next != order_.end();) {
    Entry& entry = **next++;
    if (matches(*entry.plan)) removed.push_back(Erase(entry));
  }
}

bool PlanCache::EvictOldest() {
  PlanPtr removed;
  const std::scoped_lock lock(mutex_);
  if (order_.empty()) return false;
  removed = Erase(*order_.front());
  removed->recipe.stats->evicted = true;
  ++stats_.evictions;
  return true;
}

std::vector<std::shared_ptr<WeightPool>> PlanCache::WeightPools() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<WeightPool>> pools;
  pools.reserve(models_.size());
  for (const auto& [stats, model] : models_) {
    if (!model.order.empty()) pools.push_back(model.order.front()->plan->recipe.graph->weights);
  }
  return pools;
}

PlanStats PlanCache::stats() const {
  size_t weight_bytes = 0;
  for (const std::shared_ptr<WeightPool>& pool : WeightPools()) weight_bytes += pool->bytes();
  const std::scoped_lock lock(mutex_);
  PlanStats stats = stats_;
  stats.entries = entries_.size();
  stats.bytes = weight_bytes;
  stats.spilled_bytes = SpilledBytes();
  for (const auto& [unused, model] : models_) stats.bytes += model.bytes;
  return stats;
}

PlanPtr PlanCache::Use(std::string_view key) {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return nullptr;
  const Entry& entry = found->second;
  order_.splice(order_.end(), order_, entry.among_all);
  entry.model->order.splice(entry.model->order.end(), entry.model->order, entry.within_model);
  return entry.plan;
}

void PlanCache::Put(const PlanPtr& plan, std::vector<PlanPtr>& removed) {
  const PlanRecipe& recipe = plan->recipe;
  if (const auto old = entries_.find(recipe.key.text); old != entries_.end()) {
    removed.push_back(Erase(old->second));
  }
  if (models_.size() > next_sweep_) EraseOrphans(removed);
  // The list nodes are made first, so that a lack of memory leaves no half-linked entry.
  Order among_all(1);
  Order within_model(1);
  ModelPlans& model = models_[recipe.stats.get()];
  size_t& plan_count = model.plan_counts[recipe.graph.get()];
  Entry& entry = entries_[recipe.key.text];
  entry = {plan, &model, among_all.begin(), within_model.begin()};
  among_all.front() = within_model.front() = &entry;
  order_.splice(order_.end(), among_all);
  model.order.splice(model.order.end(), within_model);
  model.bytes += plan->plan.bytes + (plan_count++ == 0 ? recipe.graph->bytes : 0);

  const auto evict = [&](Entry& victim) {
    removed.push_back(Erase(victim));
    ++stats_.evictions;
  };
  while (model.bytes > model_bytes_ && model.order.size() > model_plans_) {
    // The last plan of a compiled graph would take the graph with it, so others go first.
    const auto spare = std::ranges::find_if(model.order, [&](const Entry* other) {
      return other != &entry && model.plan_counts[other->plan->recipe.graph.get()] > 1;
    });
    evict(spare == model.order.end() ? *model.order.front() : **spare);
  }
  if (entries_.size() > GetLimits().plans) {
    order_.front()->plan->recipe.stats->evicted = true;
    evict(*order_.front());
  }
}

// A graph that was sent with a request is dropped without an unload, and leaves its plans behind.
void PlanCache::EraseOrphans(std::vector<PlanPtr>& removed) {
  for (auto next = order_.begin(); next != order_.end();) {
    Entry& entry = **next++;
    if (entry.plan->recipe.owner.expired()) removed.push_back(Erase(entry));
  }
  next_sweep_ = models_.size() + models_.size() / 4 + kMinSweptModels;
}

PlanPtr PlanCache::Erase(Entry& entry) {
  PlanPtr plan = std::move(entry.plan);
  const PlanRecipe& recipe = plan->recipe;
  ModelPlans& model = *entry.model;
  order_.erase(entry.among_all);
  model.order.erase(entry.within_model);
  model.bytes -= plan->plan.bytes;
  if (--model.plan_counts[recipe.graph.get()] == 0) {
    model.plan_counts.erase(recipe.graph.get());
    model.bytes -= recipe.graph->bytes;
  }
  if (model.order.empty()) models_.erase(recipe.stats.get());
  entries_.erase(recipe.key.text);
  return plan;
}

}  // namespace opserve
