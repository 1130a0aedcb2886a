#include "core/autotune/cache/cache_file.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <utility>

#include "core/base/exceptions.h"

namespace opserve {
namespace {

constexpr std::chrono::seconds kRetryInterval(1);
constexpr std::chrono::seconds kWriteInterval(30);
constexpr std::chrono::seconds kFlushTimeout(5);

}  // namespace

CacheFile::CacheFile(const std::filesystem::path& path, Contents contents)
    : path_(std::filesystem::absolute(path)), contents_(std::move(contents)) {}

CacheFile::~CacheFile() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (writer_.joinable()) writer_.join();
}

void CacheFile::Load(OpenMode mode) {
  std::error_code error;
  const bool exists = std::filesystem::exists(path_, error);
  if (mode == OpenMode::kReadOnly) {
    const absl::Status status = exists ? ReadWithoutWriting() : absl::OkStatus();
    if (!status.ok()) Report(status);
    return;
  }
  if (exists || mode == OpenMode::kCreateAtOnce) {
    absl::Status status = Open();
    if (database_) {
      status = contents_.read(*database_);
    } else if (exists && absl::IsUnavailable(status)) {
      ReadWithoutWriting().IgnoreError();
    }
    if (!status.ok()) Recover(status);
  }
  requested_ = 1;
  writer_ = std::thread(&CacheFile::WriteUntilStopped, this);
}

void CacheFile::Wake() {
  const std::scoped_lock lock(mutex_);
  ++requested_;
  changed_.notify_all();
}

void CacheFile::Flush() {
  if (!writer_.joinable()) return;
  std::unique_lock lock(mutex_);
  const uint64_t request = ++requested_;
  changed_.notify_all();
  changed_.wait_for(lock, kFlushTimeout, [&] { return attempted_ >= request; });
}

absl::Status CacheFile::Open() {
  ABSL_ASSIGN_OR_RETURN(database_, Database::Open(path_, contents_.schema));
  return absl::OkStatus();
}

absl::Status CacheFile::ReadWithoutWriting() {
  ABSL_ASSIGN_OR_RETURN(Database database, Database::OpenReadOnly(path_));
  return contents_.read(database);
}

absl::Status CacheFile::WriteUnsaved() {
  while (!newer_format_ && (write_all_ || contents_.has_unsaved())) {
    if (!database_) {
      ABSL_RETURN_IF_ERROR(Open());
    }
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): Open has set it.
    ABSL_RETURN_IF_ERROR(contents_.write(*database_, std::exchange(write_all_, false)));
  }
  return absl::OkStatus();
}

bool CacheFile::TryToWrite() {
  const absl::Status status = CatchExceptions([this] { return WriteUnsaved(); });
  // An exception kept the owner from marking its changes as unsaved again.
  if (absl::IsResourceExhausted(status)) write_all_ = true;
  if (!status.ok()) Recover(status);
  return status.ok();
}

void CacheFile::Report(const absl::Status& error) {
  ++errors_;
  if (std::exchange(last_error_, error) != error) {
    spdlog::error("cannot use the autotune cache {}: {}", path_.string(), error.message());
  }
}

void CacheFile::Recover(const absl::Status& error) {
  Report(error);
  database_.reset();
  if (absl::IsDataLoss(error)) RenameDamagedFile();
  if (absl::IsFailedPrecondition(error)) newer_format_ = true;
}

void CacheFile::RenameDamagedFile() {
  const std::string new_name =
      absl::StrCat(path_.string(), ".damaged-", std::time(nullptr), "-", getpid(), "-", errors());
  std::error_code error;
  // The database is renamed last, so that a new one never finds the old write-ahead log.
  for (const char* suffix : {"-wal", "-shm", ""}) {
    std::filesystem::rename(path_.string() + suffix, new_name + suffix, error);
  }
  if (!error) spdlog::warn("kept the damaged autotune cache as {}", new_name);
  write_all_ = true;
}

void CacheFile::WriteUntilStopped() {
  std::unique_lock lock(mutex_);
  for (bool last_attempt = false; !last_attempt;) {
    changed_.wait_for(lock, kWriteInterval,
                      [this] { return stopping_ || requested_ > attempted_; });
    last_attempt = stopping_;
    const uint64_t request = requested_;
    lock.unlock();
    // At shutdown a failed write is retried at once, since there will be no later attempt.
    const bool written = TryToWrite() || (last_attempt && TryToWrite());
    lock.lock();
    attempted_ = request;
    changed_.notify_all();
    if (written) continue;
    changed_.wait_for(lock, kRetryInterval, [this] { return stopping_; });
    ++requested_;
  }
}

}  // namespace opserve
