#ifndef OPSERVE_SERVER_API_KSERVE_PARAMETERS_H_
#define OPSERVE_SERVER_API_KSERVE_PARAMETERS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "inference/infer.pb.h"
#include "server/memory/shared_memory.h"

namespace opserve::kserve {

using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

// Reads a parameter that must be a non-negative integer. Returns 0 if it is absent.
absl::StatusOr<uint64_t> CountOf(const Parameters& parameters, std::string_view key);

// The shared memory that a tensor's parameters name, if they do.
absl::StatusOr<std::optional<SharedSlice>> SliceOf(const Parameters& parameters,
                                                   const SharedMemory& memory);

void DescribeSlice(const SharedSlice& slice, Parameters& parameters);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_PARAMETERS_H_
