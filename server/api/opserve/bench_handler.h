#ifndef OPSERVE_SERVER_API_OPSERVE_BENCH_HANDLER_H_
#define OPSERVE_SERVER_API_OPSERVE_BENCH_HANDLER_H_

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "opserve/v1/bench.pb.h"
#include "server/api/server_parts.h"

namespace opserve {

struct RunControl;

// What the Bench RPC does, apart from gRPC. `write` is called on the calling thread.
absl::Status HandleBench(const ServerParts& parts, const v1::BenchRequest& request,
                         RunControl& control,
                         absl::FunctionRef<void(const v1::BenchResponse&)> write);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_BENCH_HANDLER_H_
