#include "core/autotune/cache/entry_file.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <ctime>
#include <tuple>
#include <utility>

#include "core/base/hash.h"

namespace opserve {
namespace {

constexpr size_t kEntriesPerTransaction = 1000;

// Releases that know only `measurements` may share the file, so an entry may have no `usage` row.
constexpr const char* kSchema = R"(
CREATE TABLE IF NOT EXISTS measurements (
  device TEXT NOT NULL, problem TEXT NOT NULL, tactic TEXT NOT NULL, version TEXT NOT NULL,
  family TEXT NOT NULL, failure TEXT NOT NULL, seconds REAL NOT NULL, spread REAL NOT NULL,
  scratch_bytes INTEGER NOT NULL, checksum INTEGER NOT NULL,
  PRIMARY KEY (device, problem, tactic, version)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS usage (
  device TEXT NOT NULL, problem TEXT NOT NULL, family TEXT NOT NULL, uses INTEGER NOT NULL,
  last_used INTEGER NOT NULL, edition INTEGER NOT NULL, checksum INTEGER NOT NULL,
  PRIMARY KEY (device, problem)) WITHOUT ROWID;)";

constexpr std::string_view kMeasurementColumns =
    "device, problem, tactic, version, family, failure, seconds, spread, scratch_bytes, checksum";
constexpr std::string_view kUsageColumns =
    "device, problem, family, uses, last_used, edition, checksum";

using Entries = absl::flat_hash_map<std::pair<std::string, std::string>, CacheEntry>;

int64_t ChecksumOf(const CacheEntry& entry, const Measurement& m) {
  std::string bytes;
  for (const std::string* text :
       {&entry.device, &entry.problem, &m.tactic, &m.version, &entry.family, &m.failure}) {
    absl::StrAppend(&bytes, text->size(), ":", *text);
  }
  absl::StrAppend(&bytes, std::bit_cast<uint64_t>(m.seconds), ":",
                  std::bit_cast<uint64_t>(m.spread), ":", m.scratch_bytes);
  return std::bit_cast<int64_t>(Checksum(bytes));
}

int64_t ChecksumOfUsage(const CacheEntry& entry) {
  return std::bit_cast<int64_t>(Checksum(absl::StrCat(
      entry.id(), ":", entry.family, ":", entry.uses, ":", entry.last_used, ":", entry.edition)));
}

absl::Status ReadMeasurements(Database& database, Entries& entries,
                              std::vector<CacheEntry>& damaged) {
  ABSL_ASSIGN_OR_RETURN(Statement row, database.Prepare(absl::StrCat("SELECT ", kMeasurementColumns,
                                                                     " FROM measurements")));
  const int64_t now = std::time(nullptr);
  return row.ForEachRow([&] {
    CacheEntry key{row.Text(0), row.Text(1), row.Text(4), {}, /*uses=*/0, now};
    Measurement measurement{row.Text(2), row.Text(3),    row.Real(6),
                            row.Real(7), row.Integer(8), row.Text(5)};
    if (row.Integer(9) != ChecksumOf(key, measurement)) {
      damaged.push_back(std::move(key));
      return;
    }
    CacheEntry& entry = entries.try_emplace({key.device, key.problem}, key).first->second;
    entry.measurements.push_back(std::move(measurement));
  });
}

absl::Status ReadUsage(Database& database, Entries& entries) {
  ABSL_ASSIGN_OR_RETURN(const bool exists, database.HasTable("usage"));
  if (!exists) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(Statement row,
                        database.Prepare(absl::StrCat("SELECT ", kUsageColumns, " FROM usage")));
  return row.ForEachRow([&] {
    CacheEntry usage{.device = row.Text(0),
                     .problem = row.Text(1),
                     .family = row.Text(2),
                     .uses = static_cast<uint64_t>(row.Integer(3)),
                     .last_used = row.Integer(4),
                     .edition = static_cast<uint64_t>(row.Integer(5))};
    if (row.Integer(6) != ChecksumOfUsage(usage)) return;
    CacheEntry& entry = entries[{usage.device, usage.problem}];
    usage.measurements = std::move(entry.measurements);
    entry = std::move(usage);
  });
}

absl::Status Delete(Database& database, const std::vector<CacheEntry>& entries) {
  for (const std::string_view table : {"measurements", "usage"}) {
    ABSL_ASSIGN_OR_RETURN(
        Statement statement,
        database.Prepare(absl::StrCat("DELETE FROM ", table, " WHERE device = ? AND problem = ?")));
    for (const CacheEntry& entry : entries) {
      ABSL_RETURN_IF_ERROR(statement.Run(entry.device, entry.problem));
    }
  }
  return absl::OkStatus();
}

absl::Status Insert(Database& database, const std::vector<CacheEntry>& entries) {
  ABSL_ASSIGN_OR_RETURN(
      Statement measurement,
      database.Prepare(absl::StrCat("INSERT OR REPLACE INTO measurements (", kMeasurementColumns,
                                    ") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")));
  ABSL_ASSIGN_OR_RETURN(Statement usage, database.Prepare(absl::StrCat(
                                             "INSERT OR REPLACE INTO usage (", kUsageColumns,
                                             ") VALUES (?, ?, ?, ?, ?, ?, ?)")));
  for (const CacheEntry& entry : entries) {
    for (const Measurement& m : entry.measurements) {
      ABSL_RETURN_IF_ERROR(measurement.Run(entry.device, entry.problem, m.tactic, m.version,
                                           entry.family, m.failure, m.seconds, m.spread,
                                           m.scratch_bytes, ChecksumOf(entry, m)));
    }
    ABSL_RETURN_IF_ERROR(usage.Run(entry.device, entry.problem, entry.family,
                                   static_cast<int64_t>(entry.uses), entry.last_used,
                                   static_cast<int64_t>(entry.edition), ChecksumOfUsage(entry)));
  }
  return absl::OkStatus();
}

// Writes in the order of the tables' primary keys. In any other order, each row of a large file
// would dirty a page of its own.
absl::Status Save(Database& database, DirtyEntries::Unsaved& unsaved, const EntryTable& table) {
  const auto key_of = [](const CacheEntry& entry) { return std::tie(entry.device, entry.problem); };
  std::ranges::sort(unsaved.removed, {}, key_of);
  std::vector<CacheEntry> keys;
  for (const auto& [id, change] : unsaved.changed) {
    if (const auto entry = table.Get(id)) keys.push_back({entry->device, entry->problem});
  }
  std::ranges::sort(keys, {}, key_of);
  for (size_t begin = 0; begin == 0 || begin < keys.size(); begin += kEntriesPerTransaction) {
    std::vector<CacheEntry> written;
    for (size_t i = begin; i < std::min(keys.size(), begin + kEntriesPerTransaction); ++i) {
      const EntryId id = keys[i].id();
      std::optional<CacheEntry> entry = table.Get(id);
      if (!entry) continue;
      if (unsaved.changed[id] == DirtyEntries::Change::kUse) entry->measurements.clear();
      written.push_back(*std::move(entry));
    }
    ABSL_RETURN_IF_ERROR(database.Transact([&]() -> absl::Status {
      if (begin == 0) {
        ABSL_RETURN_IF_ERROR(Delete(database, unsaved.removed));
      }
      return Insert(database, written);
    }));
  }
  return absl::OkStatus();
}

}  // namespace

EntryFile::EntryFile(const std::filesystem::path& folder, bool read_only, EntryTable& table)
    : table_(table),
      file_(folder / "autotune.sqlite",
            {kSchema, [this](Database& database) { return Read(database); },
             [this] { return table_.dirty().HasUnsaved(); },
             [this](Database& database, bool everything) { return Write(database, everything); }}) {
  file_.Load(read_only ? CacheFile::OpenMode::kReadOnly : CacheFile::OpenMode::kCreateAtOnce);
  if (damaged_rows_ > 0) {
    spdlog::warn("{} damaged rows in {} will be measured again", damaged_rows_,
                 file_.path().string());
  }
}

absl::Status EntryFile::Read(Database& database) {
  Entries entries;
  std::vector<CacheEntry> damaged;
  absl::Status status = ReadMeasurements(database, entries, damaged);
  if (status.ok()) status = ReadUsage(database, entries);
  for (const CacheEntry& key : damaged) table_.RecordDamagedInFile(key.device, key.problem);
  damaged_rows_ = damaged.size();
  std::vector<CacheEntry> all;
  all.reserve(entries.size());
  for (auto& [key, entry] : entries) all.push_back(std::move(entry));
  table_.Restore(std::move(all));
  return status;
}

absl::Status EntryFile::Write(Database& database, bool everything) {
  if (everything) table_.MarkAllUnsaved();
  DirtyEntries::Unsaved unsaved = table_.dirty().TakeUnsaved();
  if (absl::Status status = Save(database, unsaved, table_); !status.ok()) {
    table_.dirty().PutBack(std::move(unsaved));
    return status;
  }
  // Shrinking can fail on another server's transaction. It is tried again after the next removal.
  if (!unsaved.removed.empty()) database.Shrink().IgnoreError();
  return absl::OkStatus();
}

}  // namespace opserve
