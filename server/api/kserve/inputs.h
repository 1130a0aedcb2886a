#ifndef OPSERVE_SERVER_API_KSERVE_INPUTS_H_
#define OPSERVE_SERVER_API_KSERVE_INPUTS_H_

#include "inference/infer.pb.h"
#include "server/memory/shared_memory.h"
#include "server/models/model_config.h"

namespace opserve::kserve {

// Checks all inputs against the model's configuration, then makes one aligned copy of each.
absl::StatusOr<NamedTensors> DecodeInputs(const inference::ModelInferRequest& request,
                                          const ModelConfig& config, const SharedMemory& memory,
                                          HostAllocator& allocator);

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_INPUTS_H_
