#include "core/runtime/cuda_graph_cache.h"

#include <algorithm>
#include <utility>

#include "core/base/exceptions.h"

namespace opserve {
namespace {

constexpr size_t kMaxPlans = 64;

}  // namespace

void CudaGraphCache::Begin(const Plan& plan) {
  std::erase_if(plans_, [](const Entry& entry) { return entry.lifetime.expired(); });
  const auto found = std::ranges::find_if(
      plans_, [&](const Entry& entry) { return entry.lifetime.lock() == plan.lifetime; });
  if (found != plans_.end()) {
    found->has_run = true;
    std::rotate(found, found + 1, plans_.end());
    return;
  }
  if (plans_.size() == kMaxPlans) plans_.erase(plans_.begin());
  plans_.push_back({plan.lifetime});
}

absl::Status CudaGraphCache::Enqueue(size_t first_step, absl::FunctionRef<absl::Status()> enqueue) {
  Entry& entry = plans_.back();
  // The first run is not recorded. Libraries load their code during it, and a shape that is seen
  // only once would not repay the recording.
  if (!entry.has_run) return enqueue();
  auto found = std::ranges::find(entry.graphs, first_step, [](auto& x) { return x.first; });
  if (found == entry.graphs.end()) {
    auto recording = stream_.Record([&] { return CatchExceptions(enqueue); });
    found = entry.graphs.emplace(found, first_step, std::move(recording).value_or(nullptr));
  }
  return found->second == nullptr ? enqueue() : found->second->Replay();
}

}  // namespace opserve
