#include "core/autotune/batch_sizer.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/autotune/timing_lookup.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

// Each limit is measured for at least this long, and on this many runs.
constexpr double kMinSeconds = 2;
constexpr int kMinRuns = 8;
// The first runs also prepare kernels and touch new memory, so they are not measured.
constexpr int kWarmUpRuns = 16;
// Another limit must beat the default by this factor, since the traffic differs from run to run.
constexpr double kNoise = 1.05;

std::string ProblemOf(const BatchSizer::Key& key) {
  return absl::StrCat(BatchSizer::kFamily,
                      " digest=", absl::Hex(Checksum(key.graph), absl::kZeroPad16));
}

// Raise the version when batches are run differently, so that the stored times lapse.
CandidateKey KeyOf(int64_t limit) { return {absl::StrCat("batch/rows(max=", limit, ")"), "1"}; }

std::optional<int64_t> BestIn(const TuningCache::Entry& entry) {
  std::optional<int64_t> best;
  double least = HUGE_VAL;
  for (const int64_t limit : BatchSizer::kLimits) {
    const Measurement* const found = KeyOf(limit).FindIn(entry.measurements);
    if (found == nullptr) return std::nullopt;
    const double seconds = found->seconds * (limit == BatchSizer::kDefaultLimit ? 1 : kNoise);
    if (seconds >= least) continue;
    least = seconds;
    best = limit;
  }
  return best;
}

}  // namespace

int64_t BatchSizer::Limit(const TuningCache& cache, const Key& key) {
  const std::scoped_lock lock(mutex_);
  if (const uint64_t generation = cache.generation(); generation != cache_generation_) {
    best_ = BestIn(cache.Find(key.device, ProblemOf(key)));
    cache_generation_ = generation;
  }
  if (best_) return *best_;
  if (cache.options().read_only || warm_up_runs_ < kWarmUpRuns) return kDefaultLimit;
  const auto progress = [](const Sample& sample) {
    return std::min(sample.seconds / kMinSeconds, static_cast<double>(sample.runs) / kMinRuns);
  };
  return kLimits[std::ranges::min_element(samples_, {}, progress) - samples_.begin()];
}

void BatchSizer::Record(TuningCache& cache, const Key& key, int64_t limit, int64_t uses,
                        double seconds) {
  std::unique_lock lock(mutex_);
  if (best_ || cache.options().read_only) return;
  if (warm_up_runs_ < kWarmUpRuns) {
    ++warm_up_runs_;
    return;
  }
  Sample& sample = samples_[std::ranges::find(kLimits, limit) - kLimits.begin()];
  sample = {sample.seconds + seconds, sample.uses + uses, sample.runs + 1};
  const auto is_enough = [](const Sample& each) {
    return each.seconds >= kMinSeconds && each.runs >= kMinRuns;
  };
  if (!std::ranges::all_of(samples_, is_enough)) return;
  std::vector<CacheRow> rows;
  for (size_t i = 0; i < kLimits.size(); ++i) {
    const auto [id, version] = KeyOf(kLimits[i]);
    const double per_use = samples_[i].seconds / static_cast<double>(samples_[i].uses);
    rows.push_back({key.device, ProblemOf(key), std::string(kFamily), {id, version, per_use}});
  }
  samples_ = {};
  lock.unlock();
  // The runs served requests, so no time went into tuning.
  cache.Add(rows, /*seconds=*/0);
}

}  // namespace opserve
