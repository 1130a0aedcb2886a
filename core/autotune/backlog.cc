#include "core/autotune/backlog.h"

#include <utility>

namespace opserve {

Backlog::Added Backlog::Add(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  if (items_.size() >= next_sweep_) DropExpired();
  std::weak_ptr<Item>& known = items_[id];
  if (std::shared_ptr<Item> item = known.lock()) return {std::move(item), false};
  auto item = std::make_shared<Item>();
  known = item;
  return {std::move(item), true};
}

void Backlog::Remove(uint64_t id) {
  const std::scoped_lock lock(mutex_);
  items_.erase(id);
}

size_t Backlog::size() {
  const std::scoped_lock lock(mutex_);
  DropExpired();
  return items_.size();
}

void Backlog::DropExpired() {
  absl::erase_if(items_, [](const auto& entry) { return entry.second.expired(); });
  next_sweep_ = 2 * items_.size() + 256;
}

}  // namespace opserve
