#include "core/runtime/batching_options.h"

#include <algorithm>

#include "core/base/status.h"

namespace opserve {

absl::Status Validate(const BatchingOptions& options) {
  constexpr double kLongestDelay = 60;
  if (!options.enabled() && options != BatchingOptions{}) {
    return InvalidArgument("batching: max_batch_size is ", options.max_batch_size,
                           ", which leaves it to the server, yet other fields are set");
  }
  // Written so that NaN fails.
  const bool in_range =
      options.max_delay_seconds >= 0 && options.max_delay_seconds <= kLongestDelay;
  if (!in_range) {
    return OutOfRange("batching: max_delay_seconds is ", options.max_delay_seconds,
                      ", not between 0 and ", kLongestDelay);
  }
  for (const int64_t size : options.preferred_batch_sizes) {
    if (size < 1 || size > options.max_batch_size) {
      return OutOfRange("batching: preferred_batch_sizes has ", size,
                        ", not between 1 and the max_batch_size of ", options.max_batch_size);
    }
  }
  return absl::OkStatus();
}

BatchSelection SelectBatch(std::span<const int64_t> rows, int64_t max_rows,
                           std::span<const int64_t> preferred_rows) {
  size_t count = 0;
  size_t preferred = 0;
  int64_t total = 0;
  while (count < rows.size() && (count == 0 || total + rows[count] <= max_rows)) {
    total += rows[count++];
    if (std::ranges::count(preferred_rows, total) > 0) preferred = count;
  }
  if (total >= max_rows) return {count, true};
  if (preferred > 0) return {preferred, true};
  return {count, count < rows.size()};
}

}  // namespace opserve
