#include "core/compiler/memory_planner.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <numeric>
#include <set>
#include <utility>

#include "core/base/numbers.h"
#include "core/compiler/storage_aliasing.h"
#include "core/tensor/memory_checks.h"

namespace opserve {
namespace {

// A best-fit allocator of offsets.
class FreeList {
 public:
  explicit FreeList(std::pmr::memory_resource& nodes) : by_offset_(&nodes), by_size_(&nodes) {}

  size_t Take(size_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      Remove(by_offset_.find(offset));
      if (size > bytes) Insert(offset + bytes, size - bytes);
      return offset;
    }
    size_t offset = end_;
    if (const auto last = GapEndingAt(end_); last != by_offset_.end()) {
      offset = last->first;
      Remove(last);
    }
    end_ = offset + bytes;
    return offset;
  }

  void Return(size_t offset, size_t bytes) {
    if (const auto after = by_offset_.find(offset + bytes); after != by_offset_.end()) {
      bytes += after->second;
      Remove(after);
    }
    if (const auto before = GapEndingAt(offset); before != by_offset_.end()) {
      offset = before->first;
      bytes += before->second;
      Remove(before);
    }
    Insert(offset, bytes);
  }

  size_t end() const { return end_; }

 private:
  using Gap = std::pmr::map<size_t, size_t>::iterator;

  Gap GapEndingAt(size_t offset) {
    auto gap = by_offset_.lower_bound(offset);
    if (gap == by_offset_.begin()) return by_offset_.end();
    --gap;
    return gap->first + gap->second == offset ? gap : by_offset_.end();
  }

  void Insert(size_t offset, size_t bytes) {
    by_offset_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }

  void Remove(Gap gap) {
    by_size_.erase({gap->second, gap->first});
    by_offset_.erase(gap);
  }

  std::pmr::map<size_t, size_t> by_offset_;
  std::pmr::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

size_t PlaceInArena(Plan& plan, Storage::Kind arena,
                    std::span<const StorageAliasing::Alias> aliases) {
  // With --check-memory, guard bytes start the arena and follow each value.
  const size_t guard = arena == Storage::Kind::kHostArena && ChecksMemory() ? kGuardBytes : 0;
  std::vector<Lifetime> lifetimes;
  std::vector<int> lifetime_of(plan.storages.size(), -1);
  for (size_t index = 0; index < plan.steps.size(); ++index) {
    const auto touch = [&](StorageId id) {
      if (id == kNoStorage || plan.storages[id].kind != arena) return;
      id = aliases[id].root;
      if (lifetime_of[id] < 0) {
        lifetime_of[id] = static_cast<int>(lifetimes.size());
        lifetimes.push_back({plan.storages[id].bytes + guard, index, index});
      }
      lifetimes[lifetime_of[id]].last = index;
    };
    const Step& step = plan.steps[index];
    std::ranges::for_each(step.inputs, touch);
    std::ranges::for_each(step.outputs, touch);
    touch(step.scratch);
  }
  const ArenaLayout layout = PlanArena(lifetimes);
  for (size_t id = 0; id < plan.storages.size(); ++id) {
    const int lifetime = lifetime_of[aliases[id].root];
    if (lifetime < 0) continue;
    plan.storages[id].offset = guard + layout.offsets[lifetime] + aliases[id].offset;
  }
  if (guard > 0) {
    for (size_t i = 0; i < lifetimes.size(); ++i) {
      const auto [bytes, first, last] = lifetimes[i];
      plan.host_slots.push_back({guard + layout.offsets[i], bytes - guard, first, last});
    }
    std::ranges::sort(plan.host_slots, {}, &Plan::Slot::offset);
  }
  return guard + layout.bytes;
}

}  // namespace

ArenaLayout PlanArena(std::span<const Lifetime> lifetimes) {
  const auto padded = [&](size_t i) {
    return RoundUp(std::max<size_t>(lifetimes[i].bytes, 1), kAlignment);
  };
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return lifetimes[i].first; });
  ArenaLayout layout{std::vector<size_t>(lifetimes.size())};
  std::pmr::monotonic_buffer_resource nodes;
  FreeList gaps(nodes);
  std::pmr::multimap<size_t, size_t> live(&nodes);  // By last step.
  for (const size_t i : order) {
    for (; !live.empty() && live.begin()->first < lifetimes[i].first; live.erase(live.begin())) {
      const size_t ended = live.begin()->second;
      gaps.Return(layout.offsets[ended], padded(ended));
    }
    layout.offsets[i] = gaps.Take(padded(i));
    live.emplace(lifetimes[i].last, i);
  }
  layout.bytes = gaps.end();
  return layout;
}

void PlaceStorages(const StorageAliasing& aliasing, Plan& plan) {
  const std::vector<StorageAliasing::Alias> aliases = aliasing.Apply(plan);
  plan.host_arena_bytes = PlaceInArena(plan, Storage::Kind::kHostArena, aliases);
  if (std::ranges::count(plan.storages, Storage::Kind::kDeviceArena, &Storage::kind) > 0) {
    plan.device_arena_bytes = PlaceInArena(plan, Storage::Kind::kDeviceArena, aliases);
  }
}

}  // namespace opserve
