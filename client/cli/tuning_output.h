#ifndef OPSERVE_CLIENT_CLI_TUNING_OUTPUT_H_
#define OPSERVE_CLIENT_CLI_TUNING_OUTPUT_H_

#include <string>

#include "opserve/v1/opserve.pb.h"
#include "opserve/v1/tuning.pb.h"

// Rules, explanations and the cache, for people to read.

namespace opserve::cli {

std::string ToText(const v1::TacticRule& rule);
std::string ToText(const v1::ListRulesResponse& response);
std::string ToText(const v1::CheckRulesRequest& request, const v1::CheckRulesResponse& response);
std::string ToText(const v1::ExplainResponse& explanation);
std::string ToText(const v1::ListCacheEntriesResponse& response);
std::string ToText(const v1::ImportCacheResponse& counts);
std::string ToText(const v1::GetCacheStatsResponse& stats);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_TUNING_OUTPUT_H_
