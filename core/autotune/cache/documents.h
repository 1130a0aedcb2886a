#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_DOCUMENTS_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_DOCUMENTS_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/autotune/cache/listeners.h"

namespace opserve {

class CacheFile;
class Database;

struct Document {
  std::string key;
  std::string value;  // Empty once it is removed.
  int64_t stamp = 0;  // Of its last change, in Unix milliseconds.
};

// A collection of small texts that survive restarts, and that replicas share. Of two changes to one
// key the later wins, a removal too. Values may come from outside, so readers must check them.
// Thread-safe.
class Documents {
 public:
  static constexpr size_t kMaxKeyBytes = 1024;
  static constexpr size_t kMaxValueBytes = 64 << 10;

  struct Options {
    std::string name;
    std::filesystem::path folder;  // Empty keeps them in memory.
    size_t capacity = 0;
    bool expendable = false;  // The oldest make room, and changes do not wait for the disk.
    bool read_only = false;   // Changes stay in memory.
  };

  explicit Documents(Options options);
  ~Documents();

  // Both are UTF-8, and not empty.
  absl::Status Put(const std::string& key, const std::string& value);

  // Returns whether it was there.
  bool Remove(const std::string& key);

  // Those whose keys start with `prefix`, by key.
  std::vector<Document> List(std::string_view prefix = {}) const;

  // `changed` is called after each change, whether made here, imported or shared.
  [[nodiscard]] Subscription Watch(std::function<void()> changed);

  // The rest is for imports and for sharing.

  static absl::Status Validate(const Document& document);

  // Returns how many were news.
  size_t Merge(const std::vector<Document>& documents);

  // With the removed ones.
  std::vector<Document> All() const;

  const Options& options() const { return options_; }
  uint64_t store_errors() const;

 private:
  bool Apply(const Document& document);
  void MakeRoom();
  void Announce();
  absl::Status Read(Database& database);
  absl::Status Write(Database& database, bool everything);

  const Options options_;
  Listeners listeners_;
  mutable std::mutex mutex_;
  std::map<std::string, Document, std::less<>> documents_;
  std::set<std::string> unsaved_;
  std::unique_ptr<CacheFile> file_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_DOCUMENTS_H_
