#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_H_

#include "core/base/status.h"
#include "core/autotune/sharing/sharing_options.h"
#include "core/autotune/cache/tuning_cache.h"

namespace opserve {

// Shares the cache's entries, rules and hot shapes through Valkey or Redis for as long as the cache
// lives. Returns when it has read what the store holds, or has waited a few seconds. Only faulty
// options are an error: a store that is down is tried again and again.
absl::Status ShareCache(const SharingOptions& options, TuningCache& cache);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_H_
