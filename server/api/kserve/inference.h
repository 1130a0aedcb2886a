#ifndef OPSERVE_SERVER_API_KSERVE_INFERENCE_H_
#define OPSERVE_SERVER_API_KSERVE_INFERENCE_H_

#include "absl/functional/function_ref.h"
#include "inference/infer.pb.h"
#include "server/models/run_model.h"
#include "server/memory/shared_memory.h"
#include "server/api/server_parts.h"

namespace opserve::kserve {

// Answers one request. `before_encoding` is called once the outputs are computed.
absl::Status Infer(
    const ServerParts& parts, const SharedMemory& memory,
    const inference::ModelInferRequest& request, RunControl& control,
    inference::ModelInferResponse& response, absl::FunctionRef<void()> before_encoding = [] {});

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_INFERENCE_H_
