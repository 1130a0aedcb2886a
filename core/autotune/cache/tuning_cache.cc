#include "core/autotune/cache/tuning_cache.h"

#include <ctime>
#include <utility>

#include "core/autotune/cache/entry_file.h"
#include "core/autotune/cache/entry_table.h"
#include "core/autotune/cache/peers.h"
#include "core/autotune/cache/recent_lookups.h"

namespace opserve {
namespace {

constexpr size_t kMaxRules = 4096;
constexpr size_t kMaxHotShapes = 4096;

}  // namespace

TuningCache::TuningCache(CacheOptions options, std::vector<std::string> devices)
    : options_(std::move(options)),
      entries_(std::make_unique<EntryTable>(options_.max_bytes, std::move(devices))),
      rules_({.name = "rules", .folder = options_.folder, .capacity = kMaxRules}),
      hot_shapes_({.name = "hot-shapes",
                   .folder = options_.folder,
                   .capacity = kMaxHotShapes,
                   .evictable = true,
                   .read_only = options_.read_only}),
      recent_(std::make_unique<RecentLookups>()) {
  if (options_.folder.empty()) return;
  file_ = std::make_unique<EntryFile>(options_.folder, options_.read_only, *entries_);
  entries_changed_ = Watch([this] { file_->Wake(); });
}

TuningCache::~TuningCache() = default;

TuningCache::Entry TuningCache::Find(const std::string& device, const std::string& problem) const {
  return entries_->Find(device, problem);
}

bool TuningCache::Contains(const std::string& device, const std::string& problem) const {
  return entries_->Contains(EntryIdOf(device, problem));
}

std::vector<std::string> TuningCache::Problems(const std::string& device, const std::string& family,
                                               uint64_t since) const {
  return entries_->Problems(device, family, since);
}

std::vector<std::string> TuningCache::DevicesLike(const std::string& device) const {
  return entries_->DevicesLike(device);
}

void TuningCache::Add(const std::vector<CacheRow>& rows, double seconds) {
  std::map<EntryId, CacheEntry> entries;
  {
    const std::scoped_lock lock(mutex_);
    stats_.measurements += rows.size();
    stats_.tuning_seconds += seconds;
    for (const CacheRow& row : rows) {
      if (!row.measurement.usable()) ++stats_.failed_tactics;
      stats_.lookups.try_emplace(row.family);
      const CacheEntry key{row.device, row.problem, row.family, {}, /*uses=*/0, std::time(nullptr)};
      entries.try_emplace(key.id(), key).first->second.measurements.push_back(row.measurement);
    }
  }
  if (options_.read_only || entries.empty()) return;
  MergeCounts counts;
  for (auto& [id, entry] : entries) {
    entries_->Merge(std::move(entry), EntryTable::Source::kTuner, counts);
  }
  entries_->listeners().Notify();
}

Peers* TuningCache::peers() const {
  const std::scoped_lock lock(mutex_);
  return peers_.get();
}

void TuningCache::SetPeers(std::unique_ptr<Peers> peers) {
  const std::scoped_lock lock(mutex_);
  peers_ = std::move(peers);
}

std::optional<Lease> TuningCache::TryLease(const std::string& device, const std::string& problem) {
  Peers* const others = options_.read_only ? nullptr : peers();
  return others == nullptr ? Lease() : others->TryLease(device, EntryIdOf(device, problem));
}

uint64_t TuningCache::generation() const { return entries_->generation(); }

bool TuningCache::ChangedSince(uint64_t generation, std::span<const EntryId> ids) const {
  return entries_->ChangedSince(generation, ids);
}

Subscription TuningCache::Watch(std::function<void()> changed) {
  return entries_->listeners().Add(std::move(changed));
}

void TuningCache::Use(std::span<const EntryId> ids) {
  if (!options_.read_only) entries_->Use(ids);
}

void TuningCache::Count(const Lookups& lookups, double saved_seconds) {
  const std::scoped_lock lock(mutex_);
  Accumulate(lookups, stats_.lookups);
  recent_->Add(lookups);
  stats_.saved_seconds += saved_seconds;
}

void TuningCache::DeclareFamily(const std::string& family) { Count({{family, {}}}); }

CacheStats TuningCache::Stats() const {
  CacheStats stats;
  {
    const std::scoped_lock lock(mutex_);
    stats = stats_;
    stats.recent = recent_->Sum();
  }
  for (const auto& [family, counts] : stats.lookups) stats.recent.try_emplace(family);
  entries_->Describe(stats);
  stats.store_errors = rules_.store_errors() + hot_shapes_.store_errors();
  if (file_) {
    stats.store_errors += file_->errors();
    stats.damaged_rows = file_->damaged_rows();
  }
  if (const Peers* const others = peers()) stats.sharing = others->Stats();
  return stats;
}

std::vector<EntryId> TuningCache::Select(const EntryFilter& filter) const {
  return entries_->Select(filter);
}

std::optional<CacheEntry> TuningCache::Get(EntryId id) const { return entries_->Get(id); }

absl::Status TuningCache::CheckWritable() const {
  if (!options_.read_only) return absl::OkStatus();
  return FailedPrecondition(
      "this server never changes its autotune cache; start it with another --tuning mode");
}

absl::StatusOr<uint64_t> TuningCache::Prune(const EntryFilter& filter) {
  ABSL_RETURN_IF_ERROR(CheckWritable());
  const std::vector<EntryId> ids = entries_->Select(filter);
  for (const EntryId id : ids) entries_->Remove(id, filter.version);
  entries_->listeners().Notify();
  if (file_) file_->Flush();
  return ids.size();
}

void TuningCache::Remove(std::span<const EntryId> ids) {
  if (options_.read_only) return;
  for (const EntryId id : ids) entries_->Remove(id, /*version=*/"");
  entries_->listeners().Notify();
}

MergeCounts TuningCache::Import(std::vector<CacheEntry> entries) {
  MergeCounts counts;
  for (CacheEntry& entry : entries) {
    entry.uses = 0;
    entry.last_used = std::time(nullptr);
    entries_->Merge(std::move(entry), EntryTable::Source::kImport, counts);
  }
  entries_->listeners().Notify();
  if (file_) file_->Flush();
  return counts;
}

}  // namespace opserve
