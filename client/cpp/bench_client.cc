#include "client/cpp/bench_client.h"

#include "client/cpp/model_reloader.h"
#include "opserve/v1/bench.grpc.pb.h"

namespace opserve::client {

absl::StatusOr<v1::BenchReport> Bench(const Client& client, const v1::BenchRequest& request,
                                      const CaseCallback& on_case) {
  v1::BenchReport report;
  const auto receive = [&](const v1::BenchResponse& response) {
    if (response.has_summary()) *report.mutable_summary() = response.summary();
    if (!response.has_result()) return absl::OkStatus();
    *report.add_cases() = response.result();
    return on_case ? on_case(response.result()) : absl::OkStatus();
  };
  v1::BenchRequest held = request;
  held.set_holder(ReloaderOf(client).HolderOf(request.model()));
  const auto send = [&](Call& call) {
    return call.Read(&v1::BenchService::Stub::Bench, held, receive);
  };
  const Router router(client);
  ABSL_RETURN_IF_ERROR(request.model().empty()
                           ? router.Retry(send)
                           : ReloaderOf(client).OnAny(router, request.model(), send));
  return report;
}

}  // namespace opserve::client
