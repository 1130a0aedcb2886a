#ifndef OPSERVE_SERVER_SCHEDULING_BATCH_ROWS_H_
#define OPSERVE_SERVER_SCHEDULING_BATCH_ROWS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/compiler/model.h"
#include "core/runtime/request.h"

namespace opserve {

// Joins and divides requests along the first axis.

struct BatchableRequest {
  std::string batch_key;  // Only requests with equal keys can share a batch.
  int64_t rows;
  NamedTensors feeds;  // Sorted by name. No name is empty.
};

// Whether the model fixes an input's first dimension, so that joined requests would not fit.
bool HasFixedRows(const Model& model);

// Returns nothing if the request must run alone.
std::optional<BatchableRequest> AsBatchable(const Model& model, const NamedTensors& feeds,
                                            const RunOptions& options);

absl::StatusOr<NamedTensors> StackRows(std::span<const BatchableRequest* const> requests,
                                       HostAllocator& allocator);

// Each request's outputs, which share the bytes of `outputs`. FAILED_PRECONDITION if an output does
// not have a row for each row fed.
absl::StatusOr<std::vector<NamedTensors>> SplitRows(
    const NamedTensors& outputs, std::span<const BatchableRequest* const> requests);

}  // namespace opserve

#endif  // OPSERVE_SERVER_SCHEDULING_BATCH_ROWS_H_
