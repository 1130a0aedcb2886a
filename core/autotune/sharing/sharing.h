#ifndef OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_H_
#define OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_H_

#include "core/autotune/cache/tuning_cache.h"
#include "core/autotune/sharing/sharing_options.h"
#include "core/base/status.h"

namespace opserve {

// Shares the cache's entries, rules and hot shapes through Valkey or Redis for as long as the cache
// lives. Returns once it has read the store, or after ten seconds. Only invalid options are an
// error. If the store is down, connecting is retried in the background.
absl::Status ShareCache(const SharingOptions& options, TuningCache& cache);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_SHARING_SHARING_H_
