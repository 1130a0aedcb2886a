#ifndef OPSERVE_SERVER_MODELS_OUTPUT_TYPES_H_
#define OPSERVE_SERVER_MODELS_OUTPUT_TYPES_H_

#include <vector>

#include "server/models/config/tensor_spec.h"
#include "server/models/model_table.h"

namespace opserve {

// Returns the model's outputs. Dtypes and shapes that the configuration omits are inferred from the
// inputs, where possible.
absl::StatusOr<std::vector<TensorSpec>> DescribeOutputs(const LoadedModel& loaded, Engine& engine,
                                                        HostAllocator& allocator,
                                                        RunControl& control);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_OUTPUT_TYPES_H_
