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

// Keeps part of the cache on disk without ever holding up or failing a request: it writes on a
// thread of its own, tries again after errors, and sets a damaged file aside.
class CacheFile {
 public:
  // The owner's side. After Load, only the writing thread calls these.
  struct Contents {
    const char* schema;
    std::function<absl::Status(Database&)> read;
    std::function<bool()> has_unsaved;
    // Saves some of what is unsaved, or all that there is to a new file. On failure it stays
    // unsaved.
    std::function<absl::Status(Database&, bool everything)> write;
  };

  enum class Access : uint8_t { kReadOnly, kCreateAtOnce, kCreateWhenNeeded };

  CacheFile(const std::filesystem::path& path, Contents contents);

  // Makes a last attempt at writing what is left.
  ~CacheFile();

  // Reads all that can be read, and starts writing. Call it once, first.
  void Load(Access access);

  // Has the changes written now. Without it they are written every half minute.
  void Wake();

  // As Wake, and waits a few seconds at most for the attempt to end.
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
  void SetAside();
  void WriteUntilStopped();

  const std::filesystem::path path_;
  const Contents contents_;
  std::atomic<uint64_t> errors_ = 0;

  // Load's, and then the writer's.
  std::optional<Database> database_;
  absl::Status last_error_;
  bool write_all_ = false;  // The file may lack anything, as after one was set aside.
  bool foreign_ = false;    // The file belongs to a newer release.

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t requested_ = 0;
  uint64_t attempted_ = 0;
  bool stopping_ = false;
  std::thread writer_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_CACHE_FILE_H_
