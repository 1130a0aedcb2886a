#ifndef OPSERVE_CORE_RUNTIME_BATCHING_OPTIONS_H_
#define OPSERVE_CORE_RUNTIME_BATCHING_OPTIONS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"

namespace opserve {

// A user's limits on a model's batches, in rows of the inputs' first axis. See Batching in
// opserve.proto.
struct BatchingOptions {
  int64_t max_batch_size = 0;  // 0 leaves everything to the server.
  double max_delay_seconds = 0;
  size_t max_queue_size = 0;  // 0 leaves it to --max-queue.
  std::vector<int64_t> preferred_batch_sizes;

  bool enabled() const { return max_batch_size > 0; }
  bool operator==(const BatchingOptions&) const = default;
};

absl::Status Validate(const BatchingOptions& options);

struct BatchSelection {
  size_t requests;  // How many of the oldest. At least 1.
  bool complete;    // Whether waiting for more requests would be useless.
};

// Chooses the next batch among waiting requests with these numbers of rows, the oldest first.
BatchSelection SelectBatch(std::span<const int64_t> rows, int64_t max_rows,
                           std::span<const int64_t> preferred_rows);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_BATCHING_OPTIONS_H_
