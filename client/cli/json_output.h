#ifndef OPSERVE_CLIENT_CLI_JSON_OUTPUT_H_
#define OPSERVE_CLIENT_CLI_JSON_OUTPUT_H_

#include <google/protobuf/message.h>

#include <string>

#include "opserve/v1/opserve.pb.h"

namespace opserve::cli {

// Unlike protobuf's own JSON, every field is present, an unset optional one as null, and 64-bit
// integers are numbers.
std::string ToJson(const google::protobuf::Message& message);

// The report's fields, and each output's type and, if `with_values`, its elements, row-major.
std::string ToJson(const v1::RunResponse& response, bool with_values);

// The models, and the failures if there are any.
std::string ToJson(const v1::ListModelsResponse& response);

// Has the same structure as the Python client's result: size, hits, misses and hit_rate, in total
// and by family.
std::string ToJson(const v1::GetCacheStatsResponse& stats, bool one_line = false);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_JSON_OUTPUT_H_
