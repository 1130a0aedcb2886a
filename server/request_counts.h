#ifndef OPSERVE_SERVER_REQUEST_COUNTS_H_
#define OPSERVE_SERVER_REQUEST_COUNTS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace opserve {

// Finished calls, by method and status. Thread-safe.
class RequestCounts {
 public:
  using Map = std::map<std::pair<std::string_view, absl::StatusCode>, uint64_t>;

  // `method` is a literal.
  void Add(std::string_view method, absl::StatusCode code) {
    const std::scoped_lock lock(mutex_);
    ++counts_[{method, code}];
  }

  Map Snapshot() const {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

 private:
  mutable std::mutex mutex_;
  Map counts_;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_REQUEST_COUNTS_H_
