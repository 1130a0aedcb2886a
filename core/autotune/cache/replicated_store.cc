#include "core/autotune/cache/replicated_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <tuple>
#include <utility>

#include "core/autotune/cache/cache_file.h"
#include "core/base/hash.h"

namespace opserve {
namespace {

constexpr int64_t kMaxStamp = int64_t{1} << 53;

constexpr const char* kSchema = R"(
CREATE TABLE IF NOT EXISTS documents (
  key TEXT PRIMARY KEY, value TEXT NOT NULL, stamp INTEGER NOT NULL, checksum INTEGER NOT NULL
) WITHOUT ROWID;)";

// The WHERE clause keeps a later change by another server that uses the same folder.
constexpr std::string_view kUpsert = R"(
INSERT INTO documents VALUES (?1, ?2, ?3, ?4)
ON CONFLICT (key) DO UPDATE SET value = ?2, stamp = ?3, checksum = ?4 WHERE stamp <= ?3)";

int64_t ChecksumOf(const Document& document) {
  return std::bit_cast<int64_t>(Checksum(
      absl::StrCat(document.stamp, ":", document.key.size(), ":", document.key, document.value)));
}

// Returns the current time, but always more than `earlier`, in case clocks disagree.
int64_t StampAfter(int64_t earlier) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::min(kMaxStamp, std::max<int64_t>(earlier + 1, now / std::chrono::milliseconds(1)));
}

}  // namespace

ReplicatedStore::ReplicatedStore(Options options) : options_(std::move(options)) {
  if (options_.folder.empty()) return;
  const auto has_unsaved = [this] {
    const std::scoped_lock lock(mutex_);
    return !unsaved_.empty();
  };
  file_ = std::make_unique<CacheFile>(
      options_.folder / (options_.name + ".sqlite"),
      CacheFile::Contents{
          kSchema, [this](Database& database) { return Read(database); }, has_unsaved,
          [this](Database& database, bool everything) { return Write(database, everything); }});
  file_->Load(options_.read_only ? CacheFile::OpenMode::kReadOnly
                                 : CacheFile::OpenMode::kCreateWhenNeeded);
}

ReplicatedStore::~ReplicatedStore() = default;

absl::Status ReplicatedStore::Validate(const Document& document) {
  if (document.key.empty() || document.key.size() > kMaxKeyBytes) {
    return InvalidArgument("key has ", document.key.size(), " bytes, and must have 1 to ",
                           kMaxKeyBytes);
  }
  if (document.value.size() > kMaxValueBytes) {
    return InvalidArgument("value has ", document.value.size(), " bytes, and may have at most ",
                           kMaxValueBytes);
  }
  if (document.stamp < 0 || document.stamp > kMaxStamp) {
    return InvalidArgument("stamp is ", document.stamp, ", and must be from 0 to ", kMaxStamp);
  }
  return absl::OkStatus();
}

absl::Status ReplicatedStore::Put(const std::string& key, const std::string& value) {
  ABSL_RETURN_IF_ERROR(WithContext(Validate({key, value}), options_.name));
  {
    const std::scoped_lock lock(mutex_);
    const auto known = documents_.find(key);
    const auto present = [](const auto& item) { return !item.second.value.empty(); };
    if (!options_.evictable && (known == documents_.end() || !present(*known)) &&
        std::cmp_greater_equal(std::ranges::count_if(documents_, present), options_.capacity)) {
      return ResourceExhausted("there are ", options_.capacity, " ", options_.name,
                               " already, which is the most; remove one first");
    }
    int64_t earlier = known == documents_.end() ? 0 : known->second.stamp;
    // Rules take effect in the order of their stamps, so a new one must have the highest.
    if (!options_.evictable) {
      for (const auto& [name, other] : documents_) earlier = std::max(earlier, other.stamp);
    }
    Apply({key, value, StampAfter(earlier)});
  }
  NotifyChanged();
  if (file_ && !options_.evictable) file_->Flush();
  return absl::OkStatus();
}

bool ReplicatedStore::Remove(const std::string& key) {
  {
    const std::scoped_lock lock(mutex_);
    const auto known = documents_.find(key);
    if (known == documents_.end() || known->second.value.empty()) return false;
    Apply({key, "", StampAfter(known->second.stamp)});
  }
  NotifyChanged();
  if (file_ && !options_.evictable) file_->Flush();
  return true;
}

size_t ReplicatedStore::Merge(const std::vector<Document>& documents) {
  size_t applied = 0;
  {
    const std::scoped_lock lock(mutex_);
    for (const Document& document : documents) applied += Apply(document) ? 1 : 0;
  }
  if (applied > 0) NotifyChanged();
  return applied;
}

bool ReplicatedStore::Apply(const Document& document) {
  const auto known = documents_.find(document.key);
  if (known == documents_.end()) {
    // Replicas that are each within the capacity may exceed it together, so allow twice as many.
    if (documents_.size() >= 2 * options_.capacity) return false;
  } else if (std::tie(document.stamp, document.value) <=
             std::tie(known->second.stamp, known->second.value)) {
    return false;
  }
  documents_[document.key] = document;
  if (file_ && !options_.read_only) unsaved_.insert(document.key);
  if (documents_.size() > options_.capacity + options_.capacity / 8) Evict();
  return true;
}

void ReplicatedStore::Evict() {
  std::vector<std::pair<int64_t, std::string>> oldest;
  for (const auto& [key, document] : documents_) {
    if (options_.evictable || document.value.empty()) oldest.emplace_back(document.stamp, key);
  }
  std::ranges::sort(oldest);
  for (const auto& [stamp, key] : oldest) {
    if (documents_.size() <= options_.capacity) break;
    documents_.erase(key);
    // A key that was still unsaved is simply forgotten, which bounds `unsaved_` while the file
    // cannot be written. Any other key is marked, so that its row is deleted.
    if (unsaved_.erase(key) == 0 && file_ && !options_.read_only) unsaved_.insert(key);
  }
}

void ReplicatedStore::NotifyChanged() {
  if (file_) file_->Wake();
  listeners_.Notify();
}

std::vector<Document> ReplicatedStore::List(std::string_view prefix) const {
  const std::scoped_lock lock(mutex_);
  std::vector<Document> documents;
  for (auto next = documents_.lower_bound(prefix);
       next != documents_.end() && next->first.starts_with(prefix); ++next) {
    if (!next->second.value.empty()) documents.push_back(next->second);
  }
  return documents;
}

std::vector<Document> ReplicatedStore::All() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Document> documents;
  for (const auto& [key, document] : documents_) documents.push_back(document);
  return documents;
}

Subscription ReplicatedStore::Watch(std::function<void()> changed) {
  return listeners_.Add(std::move(changed));
}

uint64_t ReplicatedStore::store_errors() const { return file_ ? file_->errors() : 0; }

absl::Status ReplicatedStore::Read(Database& database) {
  ABSL_ASSIGN_OR_RETURN(Statement row,
                        database.Prepare("SELECT key, value, stamp, checksum FROM documents"));
  const std::scoped_lock lock(mutex_);
  absl::Status status = row.ForEachRow([&] {
    const Document document{row.Text(0), row.Text(1), row.Integer(2)};
    if (row.Integer(3) == ChecksumOf(document)) {
      documents_[document.key] = document;
    } else {
      spdlog::error("{} in {} is damaged, and is dropped: {}", Quote(document.key),
                    file_->path().string(), Quote(document.value));
      unsaved_.insert(document.key);
    }
  });
  Evict();
  return status;
}

absl::Status ReplicatedStore::Write(Database& database, bool everything) {
  std::vector<Document> written;
  std::vector<std::string> dropped;
  {
    const std::scoped_lock lock(mutex_);
    if (everything) {
      for (const auto& [key, document] : documents_) unsaved_.insert(key);
    }
    for (const std::string& key : std::exchange(unsaved_, {})) {
      if (const auto known = documents_.find(key); known != documents_.end()) {
        written.push_back(known->second);
      } else {
        dropped.push_back(key);
      }
    }
  }
  absl::Status status = database.Transact([&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(Statement drop, database.Prepare("DELETE FROM documents WHERE key = ?"));
    for (const std::string& key : dropped) ABSL_RETURN_IF_ERROR(drop.Run(key));
    ABSL_ASSIGN_OR_RETURN(Statement upsert, database.Prepare(kUpsert));
    for (const Document& document : written) {
      ABSL_RETURN_IF_ERROR(
          upsert.Run(document.key, document.value, document.stamp, ChecksumOf(document)));
    }
    return absl::OkStatus();
  });
  if (!status.ok()) {
    const std::scoped_lock lock(mutex_);
    unsaved_.insert(dropped.begin(), dropped.end());
    for (const Document& document : written) unsaved_.insert(document.key);
  }
  return status;
}

}  // namespace opserve
