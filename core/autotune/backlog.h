#ifndef OPSERVE_CORE_AUTOTUNE_BACKLOG_H_
#define OPSERVE_CORE_AUTOTUNE_BACKLOG_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include "absl/container/flat_hash_map.h"

namespace opserve {

// The problems that ready plans wait to have measured. Thread-safe.
class Backlog {
 public:
  // It lives as long as a plan holds it.
  struct Item {
    std::atomic<uint64_t> heat = 0;  // How often those plans have run.
  };

  struct Joined {
    std::shared_ptr<Item> item;
    bool first;  // Nothing was waiting for it yet.
  };

  // `id` is that of the problem's cache entry.
  Joined Join(uint64_t id);
  void Settle(uint64_t id);
  size_t size();

 private:
  void DropAbandoned();

  std::mutex mutex_;
  absl::flat_hash_map<uint64_t, std::weak_ptr<Item>> items_;
  size_t next_sweep_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_BACKLOG_H_
