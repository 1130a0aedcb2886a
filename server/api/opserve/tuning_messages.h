#ifndef OPSERVE_SERVER_API_OPSERVE_TUNING_MESSAGES_H_
#define OPSERVE_SERVER_API_OPSERVE_TUNING_MESSAGES_H_

#include <string>

#include "core/autotune/cache/cache_entry.h"
#include "core/autotune/rules/rule.h"
#include "core/compiler/explain.h"
#include "opserve/v1/tuning.pb.h"

// Converts between the messages of tuning.proto and the autotuner's types.

namespace opserve {

RuleText Decode(const v1::TacticRule& rule);
absl::StatusOr<EntryFilter> Decode(const v1::CacheFilter& filter);

v1::TacticRule Describe(const Rule& rule);
v1::CacheEntryInfo Describe(const CacheEntry& entry);
v1::ExplainResponse Describe(const Explanation& explanation);

}  // namespace opserve

#endif  // OPSERVE_SERVER_API_OPSERVE_TUNING_MESSAGES_H_
