#include "core/runtime/cuda_graph_cache.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "core/base/exceptions.h"

namespace opserve {
namespace {

constexpr size_t kMaxPlans = 64;

}  // namespace

void CudaGraphCache::Begin(const Plan& plan) {
  has_replayed_ = false;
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
  Group& group = entry.groups[first_step];
  if (group.recording == nullptr && ++group.runs >= group.next_attempt) {
    auto recording = stream_.Record([&] { return CatchExceptions(enqueue); });
    if (recording.ok()) {
      group.recording = *std::move(recording);
    } else {
      // Another thread may have disturbed the recording, so it is tried again, ever more rarely.
      group.next_attempt = 4 * group.runs;
      spdlog::warn("cannot record a plan, so its kernels are launched one by one: {}",
                   recording.status().message());
    }
  }
  if (group.recording == nullptr) return enqueue();
  has_replayed_ = true;
  return group.recording->Replay();
}

}  // namespace opserve
