#ifndef OPSERVE_CORE_RUNTIME_ADMISSION_H_
#define OPSERVE_CORE_RUNTIME_ADMISSION_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"

namespace opserve {

// Holds a reservation until its last copy is destroyed.
using Ticket = std::shared_ptr<void>;

// A RESOURCE_EXHAUSTED error for a full queue, which IsQueueFull tells from a lack of memory.
absl::Status QueueFull(const std::string& message);
bool IsQueueFull(const absl::Status& status);

// Counts the requests that run on a device or wait for it. Thread-safe.
class Admission {
 public:
  using Clock = std::chrono::steady_clock;

  struct Counts {
    size_t admitted = 0;
    uint64_t arrivals = 0;        // Since the start.
    Clock::time_point busy_from;  // When the latest request came that found the device idle.
    Clock::time_point idle_from;  // When the device counts as idle, unless a request is admitted.
  };

  Admission(int workers, size_t max_queue) : workers_(workers), max_queue_(max_queue) {}

  // Reserves a place for a request, or returns QueueFull. A few spare places beyond the limit are
  // kept for models that have no request in the queue.
  absl::StatusOr<Ticket> Admit(uint64_t model);

  Counts counts() const;
  bool IsIdle(Clock::duration for_at_least = {}) const;

 private:
  const size_t workers_;
  const size_t max_queue_;
  mutable std::mutex mutex_;
  Counts counts_;
  absl::flat_hash_map<uint64_t, size_t> by_model_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_ADMISSION_H_
