#ifndef OPSERVE_CLIENT_CPP_BENCH_CLIENT_H_
#define OPSERVE_CLIENT_CPP_BENCH_CLIENT_H_

#include <functional>

#include "absl/status/statusor.h"
#include "client/cpp/client.h"
#include "opserve/v1/bench.pb.h"

namespace opserve::client {

// Called as each case ends. A status other than OK cancels the run, and Bench returns it.
using CaseCallback = std::function<absl::Status(const v1::BenchCase&)>;

// Checks or times every tactic of the request's problems or model. A FAILED case is no error: see
// the summary.
absl::StatusOr<v1::BenchReport> Bench(const Client& client, const v1::BenchRequest& request,
                                      const CaseCallback& on_case = nullptr);

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_BENCH_CLIENT_H_
