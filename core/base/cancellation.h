#ifndef OPSERVE_CORE_BASE_CANCELLATION_H_
#define OPSERVE_CORE_BASE_CANCELLATION_H_

#include <atomic>
#include <chrono>

#include "absl/status/status.h"

namespace opserve {

// Tells long-running work that its request was cancelled or its deadline has passed. Thread-safe,
// and cheap enough to poll.
class Cancellation {
 public:
  using Clock = std::chrono::system_clock;

  explicit Cancellation(Clock::time_point deadline = Clock::time_point::max())
      : deadline_(deadline) {}

  void Cancel() { cancelled_.store(true, std::memory_order_relaxed); }

  absl::Status Check() const {
    if (Clock::now() >= deadline_) return absl::DeadlineExceededError("the deadline has passed");
    if (cancelled_.load(std::memory_order_relaxed)) {
      return absl::CancelledError("the request was cancelled");
    }
    return absl::OkStatus();
  }

 private:
  const Clock::time_point deadline_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_CANCELLATION_H_
