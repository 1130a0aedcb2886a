#include "core/tuning/cache_file.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <utility>

namespace opserve {
namespace {

constexpr std::chrono::seconds kRetryInterval(1);

}  // namespace

CacheFile::CacheFile(const std::filesystem::path& folder)
    : path_(std::filesystem::absolute(folder / "autotune.sqlite")) {}

CacheFile::~CacheFile() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (writer_.joinable()) writer_.join();
}

StoredRows CacheFile::Load() {
  StoredRows rows;
  absl::Status status = Open();
  if (store_) status = store_->Read(rows);
  if (absl::IsUnavailable(status) && rows.intact.empty()) {
    absl::StatusOr<SqliteStore> reader = SqliteStore::OpenReadOnly(path_);
    if (reader.ok()) reader->Read(rows).IgnoreError();
  }
  if (!status.ok()) HandleError(status);
  if (absl::IsDataLoss(status)) pending_ = rows.intact;
  if (!rows.damaged.empty()) {
    spdlog::warn("{} damaged rows in {} will be measured again", rows.damaged.size(),
                 path_.string());
  }
  writer_ = std::thread(&CacheFile::WriteUntilStopped, this);
  return rows;
}

void CacheFile::Append(const std::vector<CacheRow>& rows) {
  const std::scoped_lock lock(mutex_);
  if (!foreign_) pending_.insert(pending_.end(), rows.begin(), rows.end());
  changed_.notify_all();
}

absl::Status CacheFile::Open() {
  ABSL_ASSIGN_OR_RETURN(store_, SqliteStore::Open(path_));
  return absl::OkStatus();
}

absl::Status CacheFile::Write(const std::vector<CacheRow>& rows) {
  const absl::Status opened = store_ ? absl::OkStatus() : Open();
  return store_ ? store_->Write(rows) : opened;
}

void CacheFile::HandleError(const absl::Status& error) {
  ++errors_;
  store_.reset();
  if (std::exchange(last_error_, error) != error) {
    spdlog::error("cannot use the autotune cache {}: {}", path_.string(), error.message());
  }
  if (absl::IsDataLoss(error)) SetAside();
  if (absl::IsFailedPrecondition(error)) {
    const std::scoped_lock lock(mutex_);
    foreign_ = true;
  }
}

void CacheFile::SetAside() {
  const std::string aside =
      absl::StrCat(path_.string(), ".damaged-", std::time(nullptr), "-", getpid(), "-", errors());
  std::error_code error;
  // The database goes last, so that no new one meets the old log.
  for (const char* suffix : {"-wal", "-shm", ""}) {
    std::filesystem::rename(path_.string() + suffix, aside + suffix, error);
  }
  if (!error) spdlog::warn("kept the damaged autotune cache as {}", aside);
}

void CacheFile::WriteUntilStopped() {
  std::unique_lock lock(mutex_);
  for (bool last_attempt = false; !last_attempt && !foreign_;) {
    changed_.wait(lock, [this] { return stopping_ || !pending_.empty(); });
    last_attempt = stopping_;
    const std::vector<CacheRow> rows = std::exchange(pending_, {});
    lock.unlock();
    const absl::Status status = rows.empty() ? absl::OkStatus() : Write(rows);
    if (!status.ok()) HandleError(status);
    lock.lock();
    if (status.ok()) continue;
    pending_.insert(pending_.begin(), rows.begin(), rows.end());
    changed_.wait_for(lock, kRetryInterval, [this] { return stopping_; });
  }
}

}  // namespace opserve
