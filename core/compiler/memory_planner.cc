#include "core/compiler/memory_planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "core/base/numbers.h"
#include "core/tensor/memory.h"

namespace opserve {
namespace {

// A best-fit allocator of offsets.
class FreeList {
 public:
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
  using Gap = std::map<size_t, size_t>::iterator;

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

  std::map<size_t, size_t> by_offset_;
  std::set<std::pair<size_t, size_t>> by_size_;
  size_t end_ = 0;
};

}  // namespace

ArenaLayout PlanArena(std::span<const Lifetime> lifetimes) {
  const auto padded = [&](size_t i) {
    return RoundUp(std::max<size_t>(lifetimes[i].bytes, 1), kAlignment);
  };
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return lifetimes[i].first; });
  ArenaLayout layout{std::vector<size_t>(lifetimes.size())};
  FreeList gaps;
  std::multimap<size_t, size_t> live;  // By last step.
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

}  // namespace opserve
