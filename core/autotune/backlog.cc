#include "core/autotune/backlog.h"

#include <algorithm>
#include <utility>

namespace opserve {

Backlog::Added Backlog::Add(uint64_t id, uint64_t min_runs) {
  const std::scoped_lock lock(mutex_);
  if (items_.size() >= next_sweep_) DropExpired();
  std::weak_ptr<Item>& known = items_[id];
  if (std::shared_ptr<Item> item = known.lock()) {
    item->min_runs = std::min<uint64_t>(item->min_runs, min_runs);
    return {std::move(item), false};
  }
  auto item = std::make_shared<Item>();
  item->min_runs = min_runs;
  known = item;
  return {std::move(item), true};
}

void Backlog::Remove(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  const auto removed = items_.extract(id);
  if (const std::shared_ptr<Item> item = removed.empty() ? nullptr : removed.mapped().lock())
    item->done = true;
}

size_t Backlog::size() {
  const std::scoped_lock lock(mutex_);
  DropExpired();
  return std::ranges::count_if(items_, [](const auto& entry) {
    const std::shared_ptr<Item> item = entry.second.lock();
    return item != nullptr && item->is_due();
  });
}

void Backlog::DropExpired() {
  absl::erase_if(items_, [](const auto& entry) { return entry.second.expired(); });
  next_sweep_ = 2 * items_.size() + 256;
}

}  // namespace opserve
