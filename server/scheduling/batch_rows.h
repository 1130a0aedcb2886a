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
  std::string batch_key;  // Requests of one form can run together.
  int64_t rows;
  NamedTensors feeds;  // Named, and in the order of the names.
};

// Whether the first size of an input binds, so that joined requests would not fit it.
bool HasFixedRows(const Model& model);

// Nothing if the request must run alone.
std::optional<BatchableRequest> AsBatchable(const Model& model, const NamedTensors& feeds,
                                     const RunOptions& options);

absl::StatusOr<NamedTensors> StackRows(std::span<const BatchableRequest* const> requests,
                                       HostAllocator& allocator);

// Each request's outputs, which share the bytes of `outputs`. FAILED_PRECONDITION if an output does
// not have a row for each row fed.
absl::StatusOr<std::vector<NamedTensors>> SplitRows(const NamedTensors& outputs,
                                                    std::span<const BatchableRequest* const> requests);

}  // namespace opserve

#endif  // OPSERVE_SERVER_SCHEDULING_BATCH_ROWS_H_
