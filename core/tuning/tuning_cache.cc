#include "core/tuning/tuning_cache.h"

#include <algorithm>

namespace opserve {

TuningCache::TuningCache(const std::filesystem::path& folder,
                         const std::vector<std::string>& devices) {
  if (folder.empty()) return;
  const StoredRows stored = file_.emplace(folder).Load();
  for (const CacheRow& row : stored.intact) {
    if (std::ranges::count(devices, row.device) > 0) Remember(row);
  }
  for (const CacheRow& row : stored.damaged) entries_[{row.device, row.problem}].damaged = true;
  stats_.damaged_rows = stored.damaged.size();
}

TuningCache::Entry TuningCache::Find(const std::string& device, const std::string& problem) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(std::pair(device, problem));
  return found == entries_.end() ? Entry() : found->second;
}

void TuningCache::Remember(const CacheRow& row) {
  std::vector<Measurement>& measurements = entries_[{row.device, row.problem}].measurements;
  if (measurements.empty()) ++stats_.sizes[row.family];
  stats_.lookups.try_emplace(row.family);
  measurements.push_back(row.measurement);
}

void TuningCache::Add(const std::vector<CacheRow>& rows, double seconds) {
  const std::scoped_lock lock(mutex_);
  for (const CacheRow& row : rows) Remember(row);
  stats_.measurements += rows.size();
  stats_.tuning_seconds += seconds;
  if (file_) file_->Append(rows);
}

void TuningCache::Count(const Lookups& lookups) {
  const std::scoped_lock lock(mutex_);
  Accumulate(lookups, stats_.lookups);
}

void TuningCache::DeclareFamily(const std::string& family) { Count({{family, {}}}); }

CacheStats TuningCache::Stats() const {
  const std::scoped_lock lock(mutex_);
  CacheStats stats = stats_;
  for (const auto& [family, counts] : stats.lookups) stats.sizes.try_emplace(family);
  if (file_) stats.store_errors = file_->errors();
  return stats;
}

}  // namespace opserve
