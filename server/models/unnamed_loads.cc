#include "server/models/unnamed_loads.h"

#include <algorithm>
#include <utility>

namespace opserve {
namespace {

bool IsUsedSince(const LastUse& last_use, UnnamedLoads::Clock::time_point limit) {
  if (last_use.use_count() > 1) *last_use = UnnamedLoads::Clock::now();
  return *last_use >= limit;
}

}  // namespace

void UnnamedLoads::Add(const std::string& holder, LoadedModel loaded) {
  if (const auto known = std::ranges::find(holders_, holder, &Holder::id);
      known != holders_.end()) {
    std::rotate(known, known + 1, holders_.end());
  } else {
    holders_.push_back({.id = holder});
  }
  Holder& entry = holders_.back();
  ++entry.loads;
  entry.all_batched &= loaded.batching.enabled();
  entry.latest = std::move(loaded);
  *entry.last_use = Clock::now();
}

bool UnnamedLoads::Undo(const std::string& holder) {
  const auto found = std::ranges::find(holders_, holder, &Holder::id);
  if (found == holders_.end()) return false;
  if (--found->loads == 0) holders_.erase(found);
  return true;
}

bool UnnamedLoads::UndoOldest() { return !empty() && Undo(holders_.front().id); }

std::vector<std::string> UnnamedLoads::Expire(Clock::time_point limit) {
  std::vector<std::string> expired;
  const bool used_by_others = IsUsedSince(last_use_by_others_, limit);
  for (const Holder& holder : holders_) {
    if (!IsUsedSince(holder.last_use, limit) && !used_by_others) expired.push_back(holder.id);
  }
  std::erase_if(holders_,
                [&](const Holder& holder) { return std::ranges::count(expired, holder.id) > 0; });
  return expired;
}

bool UnnamedLoads::all_batched() const {
  return std::ranges::all_of(holders_, &Holder::all_batched);
}

const LoadedModel& UnnamedLoads::SettingsFor(const std::string& holder) const {
  const Holder* const found = Find(holder);
  return (found != nullptr ? *found : holders_.back()).latest;
}

LastUse UnnamedLoads::Use(const std::string& holder) const {
  const LastUse& last_use = Has(holder) ? Find(holder)->last_use : last_use_by_others_;
  *last_use = Clock::now();
  return last_use;
}

const UnnamedLoads::Holder* UnnamedLoads::Find(const std::string& id) const {
  const auto found = std::ranges::find(holders_, id, &Holder::id);
  return found == holders_.end() ? nullptr : &*found;
}

}  // namespace opserve
