#ifndef OPSERVE_SERVER_API_KSERVE_INFERENCE_H_
#define OPSERVE_SERVER_API_KSERVE_INFERENCE_H_

#include "absl/functional/function_ref.h"
#include "core/runtime/request.h"
#include "inference/infer.pb.h"
#include "server/api/server_parts.h"
#include "server/call/call.h"

namespace opserve::kserve {

// Answers one request. `before_encoding` is called once the outputs are computed, except in a
// sequence, whose other callers would have to wait for it.
absl::Status Infer(
    const ServerParts& parts, const inference::ModelInferRequest& request, const Call& call,
    RunControl& control, inference::ModelInferResponse& response,
    absl::FunctionRef<void()> before_encoding = [] {});

}  // namespace opserve::kserve

#endif  // OPSERVE_SERVER_API_KSERVE_INFERENCE_H_
