#ifndef OPSERVE_SERVER_KSERVE_OUTPUT_TYPES_H_
#define OPSERVE_SERVER_KSERVE_OUTPUT_TYPES_H_

#include <vector>

#include "server/kserve/ports.h"
#include "server/model_table.h"

namespace opserve::kserve {

// The model's outputs, with the dtypes and shapes that its configuration leaves out worked out
// from those of its inputs, where that can be done.
absl::StatusOr<std::vector<Port>> DescribeOutputs(const LoadedModel& loaded, Engine& engine,
                                                  HostAllocator& allocator, RunControl& control);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_KSERVE_OUTPUT_TYPES_H_
