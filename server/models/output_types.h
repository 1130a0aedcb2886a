#ifndef OPSERVE_SERVER_MODELS_OUTPUT_TYPES_H_
#define OPSERVE_SERVER_MODELS_OUTPUT_TYPES_H_

#include <vector>

#include "server/models/config/tensor_spec.h"
#include "server/models/model_table.h"

namespace opserve::kserve {

// The model's outputs, with the dtypes and shapes that its configuration leaves out worked out
// from those of its inputs, where that can be done.
absl::StatusOr<std::vector<TensorSpec>> DescribeOutputs(const LoadedModel& loaded, Engine& engine,
                                                  HostAllocator& allocator, RunControl& control);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_MODELS_OUTPUT_TYPES_H_
