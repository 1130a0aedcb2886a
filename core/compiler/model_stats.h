#ifndef OPSERVE_CORE_COMPILER_MODEL_STATS_H_
#define OPSERVE_CORE_COMPILER_MODEL_STATS_H_

#include <atomic>
#include <cstdint>

namespace opserve {

// What one model, with the bodies of its branches and loops, has cost since it was loaded.
// Thread-safe.
struct ModelStats {
  // Lookups in the autotune cache, counted as for the whole server.
  std::atomic<uint64_t> hits = 0;
  std::atomic<uint64_t> misses = 0;
  std::atomic<uint64_t> compilations = 0;
  std::atomic<uint64_t> recompilations = 0;  // Those that were not a segment's first.
  std::atomic<uint64_t> bindings = 0;
  // Plans that had to fold or pack weights again because a lack of memory had evicted them.
  std::atomic<uint64_t> rebuilds = 0;
  // Background tuning's own work is not included in these times.
  std::atomic<double> compile_seconds = 0;
  std::atomic<double> bind_seconds = 0;
  std::atomic<bool> evicted = false;  // Since the last rebuild.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_MODEL_STATS_H_
