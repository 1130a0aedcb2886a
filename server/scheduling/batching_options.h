#ifndef OPSERVE_SERVER_SCHEDULING_BATCHING_OPTIONS_H_
#define OPSERVE_SERVER_SCHEDULING_BATCHING_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"

namespace opserve {

// See Batching in opserve.proto.
struct BatchingOptions {
  int64_t max_batch_size = 0;  // 0 turns batching off.
  double max_delay_seconds = 0;
  size_t max_queue_size = 0;  // 0 leaves it to --max-queue.
  std::vector<int64_t> preferred_batch_sizes;

  bool enabled() const { return max_batch_size > 0; }
  bool operator==(const BatchingOptions&) const = default;
};

absl::Status Validate(const BatchingOptions& options);

}  // namespace opserve

#endif  // OPSERVE_SERVER_SCHEDULING_BATCHING_OPTIONS_H_
