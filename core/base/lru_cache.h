#ifndef OPSERVE_CORE_BASE_LRU_CACHE_H_
#define OPSERVE_CORE_BASE_LRU_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace opserve {

// A least-recently-used cache, bounded in bytes. The newest entry stays even if it alone is too
// large. Thread-safe.
template <typename T>
class LruCache {
 public:
  struct Stats {
    size_t entries = 0;
    size_t bytes = 0;
    uint64_t evictions = 0;
  };

  explicit LruCache(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  std::shared_ptr<T> Find(std::string_view key) {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  void Insert(std::string key, std::shared_ptr<T> value, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (const auto old = index_.find(key); old != index_.end()) Erase(old->second);
    bytes += key.size();
    entries_.push_front({std::move(key), std::move(value), bytes});
    index_.emplace(entries_.front().key, entries_.begin());
    bytes_ += bytes;
    while (bytes_ > capacity_bytes_ && entries_.size() > 1) EvictLast();
  }

  // Returns false if the cache was empty.
  bool EvictOldest() {
    const std::scoped_lock lock(mutex_);
    if (entries_.empty()) return false;
    EvictLast();
    return true;
  }

  void EraseWithPrefix(std::string_view prefix) {
    const std::scoped_lock lock(mutex_);
    for (auto next = entries_.begin(); next != entries_.end();) {
      const auto entry = next++;
      if (entry->key.starts_with(prefix)) Erase(entry);
    }
  }

  Stats stats() const {
    const std::scoped_lock lock(mutex_);
    return {entries_.size(), bytes_, evictions_};
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<T> value;
    size_t bytes;
  };
  using Position = typename std::list<Entry>::iterator;

  void Erase(Position entry) {
    bytes_ -= entry->bytes;
    index_.erase(entry->key);
    entries_.erase(entry);
  }

  void EvictLast() {
    Erase(std::prev(entries_.end()));
    ++evictions_;
  }

  const size_t capacity_bytes_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_;  // Newest first.
  absl::flat_hash_map<std::string_view, Position> index_;
  size_t bytes_ = 0;
  uint64_t evictions_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_LRU_CACHE_H_
