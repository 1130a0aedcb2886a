#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_FILE_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_FILE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "core/autotune/cache/database.h"

namespace opserve {

// Persists part of the cache in an SQLite file without blocking or failing requests. It writes on
// its own thread, retries after errors, and renames a damaged file and starts a new one. After
// Load, any thread may call it.
class CacheFile {
 public:
  // Callbacks into the owner of the data. After Load, only the writer thread calls them.
  struct Contents {
    const char* schema;
    std::function<absl::Status(Database&)> read;
    std::function<bool()> has_unsaved;
    // Writes unsaved changes or, for a new file, `everything`. After an error the changes must
    // still count as unsaved.
    std::function<absl::Status(Database&, bool everything)> write;
  };

  enum class OpenMode : uint8_t { kReadOnly, kCreateAtOnce, kCreateWhenNeeded };

  CacheFile(const std::filesystem::path& path, Contents contents);

  // Makes a last attempt to write the unsaved changes.
  ~CacheFile();

  // Reads as much of the file as is intact, and starts the writer thread. Call it once, first.
  void Load(OpenMode mode);

  // Asks the writer thread to write now. Otherwise it writes every 30 seconds.
  void Wake();

  // Like Wake, but waits up to five seconds for the attempt to end.
  void Flush();

  const std::filesystem::path& path() const { return path_; }
  uint64_t errors() const { return errors_; }

 private:
  absl::Status Open();
  absl::Status ReadWithoutWriting();
  absl::Status WriteUnsaved();
  bool TryToWrite();
  void Report(const absl::Status& error);
  void Recover(const absl::Status& error);
  void RenameDamagedFile();
  void WriteUntilStopped();

  const std::filesystem::path path_;
  const Contents contents_;
  std::atomic<uint64_t> errors_ = 0;

  // Used by Load, and afterwards only by the writer thread.
  std::optional<Database> database_;
  absl::Status last_error_;
  bool write_all_ = false;     // Set when the file may be incomplete, as a new one is.
  bool newer_format_ = false;  // A newer release wrote the file, so it is never written.

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t requested_ = 0;
  uint64_t attempted_ = 0;
  bool stopping_ = false;
  std::thread writer_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_FILE_H_
