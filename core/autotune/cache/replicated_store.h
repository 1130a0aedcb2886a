#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_REPLICATED_STORE_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_REPLICATED_STORE_H_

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

#include "core/autotune/cache/listeners.h"
#include "core/base/status.h"

namespace opserve {

class CacheFile;
class Database;

// A key with its value.
struct Document {
  std::string key;
  std::string value;  // Empty for a tombstone, which records that the key was removed.
  int64_t stamp = 0;  // The time of its last change, in Unix milliseconds.
};

// A small key-value store that survives restarts and that replicas share. It holds rules or hot
// shapes. For each key the last write wins, and a removal counts as a write. Values may come from
// other processes, so readers must validate them. Thread-safe.
class ReplicatedStore {
 public:
  static constexpr size_t kMaxKeyBytes = 1024;
  static constexpr size_t kMaxValueBytes = 64 << 10;

  struct Options {
    std::string name;
    std::filesystem::path folder;  // If empty, nothing is written to disk.
    size_t capacity = 0;
    // If set, a full store evicts its oldest documents, and writes do not wait for the disk.
    bool evictable = false;
    bool read_only = false;  // Changes stay in memory.
  };

  explicit ReplicatedStore(Options options);
  ~ReplicatedStore();

  // The key and the value must be UTF-8 and not empty.
  absl::Status Put(const std::string& key, const std::string& value);

  // Returns whether the key was present.
  bool Remove(const std::string& key);

  // Returns the documents whose keys start with `prefix`, sorted by key.
  std::vector<Document> List(std::string_view prefix = {}) const;

  // `changed` is called after each change, whether made here, imported or shared.
  [[nodiscard]] Subscription Watch(std::function<void()> changed);

  // The rest is for imports and for sharing.

  static absl::Status Validate(const Document& document);

  // Applies the documents that are newer than ours, and returns how many were.
  size_t Merge(const std::vector<Document>& documents);

  // Returns all documents, including tombstones.
  std::vector<Document> All() const;

  const Options& options() const { return options_; }
  uint64_t store_errors() const;

 private:
  bool Apply(const Document& document);
  void Evict();
  void NotifyChanged();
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

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_REPLICATED_STORE_H_
