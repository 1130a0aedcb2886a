#ifndef OPSERVE_SERVER_API_OPSERVE_BENCH_MESSAGES_H_
#define OPSERVE_SERVER_API_OPSERVE_BENCH_MESSAGES_H_

#include <string_view>

#include "core/autotune/bench/driver.h"
#include "core/base/status.h"
#include "opserve/v1/bench.pb.h"

namespace opserve {

absl::StatusOr<bench::Settings> DecodeSettings(const v1::BenchSettings& given);

// `flags` go into the `opserve bench` command line that reproduces the case.
v1::BenchCase Describe(const bench::Case& result, std::string_view flags);

void CountVerdict(v1::BenchSummary& summary, bench::Verdict verdict);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_BENCH_MESSAGES_H_
