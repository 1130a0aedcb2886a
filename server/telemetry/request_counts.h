#ifndef OPSERVE_SERVER_TELEMETRY_REQUEST_COUNTS_H_
#define OPSERVE_SERVER_TELEMETRY_REQUEST_COUNTS_H_

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace opserve {

// The calls in progress, and the finished ones by method and status. Thread-safe.
class RequestCounts {
 public:
  using Map = std::map<std::pair<std::string_view, absl::StatusCode>, uint64_t>;

  // Returns how many others are in progress.
  int Enter() { return in_progress_++; }
  void Leave() { --in_progress_; }
  int in_progress() const { return in_progress_; }

  // `method` must be a string literal, because the view is kept.
  void Add(std::string_view method, absl::StatusCode code) {
    const std::scoped_lock lock(mutex_);
    ++counts_[{method, code}];
  }

  Map Snapshot() const {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

 private:
  std::atomic<int> in_progress_ = 0;
  mutable std::mutex mutex_;
  Map counts_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_TELEMETRY_REQUEST_COUNTS_H_
