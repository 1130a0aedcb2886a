#ifndef OPSERVE_CORE_TUNING_CACHE_FILE_H_
#define OPSERVE_CORE_TUNING_CACHE_FILE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/tuning/sqlite_store.h"

namespace opserve {

// Keeps the cache on disk without ever holding up or failing a request: it writes on a thread of
// its own, tries again after errors, and sets a damaged file aside.
class CacheFile {
 public:
  explicit CacheFile(const std::filesystem::path& folder);

  // Makes a last attempt at writing what is left.
  ~CacheFile();

  // Returns all that can be read, and starts writing. Call it once, first.
  StoredRows Load();

  void Append(const std::vector<CacheRow>& rows);

  uint64_t errors() const { return errors_; }

 private:
  absl::Status Open();
  absl::Status Write(const std::vector<CacheRow>& rows);
  void HandleError(const absl::Status& error);
  void SetAside();
  void WriteUntilStopped();

  const std::filesystem::path path_;
  std::atomic<uint64_t> errors_ = 0;

  // Load's, and then the writer's.
  std::optional<SqliteStore> store_;
  absl::Status last_error_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<CacheRow> pending_;
  bool stopping_ = false;
  bool foreign_ = false;  // The file belongs to a newer release.
  std::thread writer_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_TUNING_CACHE_FILE_H_
