#ifndef OPSERVE_CORE_AUTOTUNE_BACKLOG_H_
#define OPSERVE_CORE_AUTOTUNE_BACKLOG_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/container/flat_hash_map.h"

namespace opserve {

// The set of problems that still need measuring because a plan in use had to estimate them.
// Thread-safe.
class Backlog {
 public:
  // One problem. It stays in the backlog only while some plan holds a pointer to it.
  struct Item {
    bool is_due() const { return !done && run_count >= min_runs; }

    std::atomic<uint64_t> run_count = 0;  // Runs of those plans.
    std::atomic<uint64_t> min_runs = 0;
    std::atomic<bool> done = false;
  };

  struct Added {
    std::shared_ptr<Item> item;
    bool is_new;  // True if the problem was not in the backlog before.
  };

  // `id` is CacheLookup::range, so problems that one measurement will serve are one item. It is
  // worth measuring once it has run `min_runs` times.
  Added Add(uint64_t id, uint64_t min_runs = 0);
  void Remove(uint64_t id);
  size_t size();  // The problems that are due.

 private:
  void DropExpired();

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, std::weak_ptr<Item>> items_;
  size_t next_sweep_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_BACKLOG_H_
