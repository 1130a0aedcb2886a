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

  std::atomic<double> tuning_seconds = 0;
  std::atomic<int> plans_in_tuning = 0;
  // The time of the latest tuned request's plans, without tuning and with it. 0 until there is one.
  std::atomic<double> seconds_before = 0;
  std::atomic<double> seconds_after = 0;
  // How many more plans are tuned without waiting to see whether their problems recur.
  std::atomic<int64_t> eager_plans = 0;
  std::atomic<int> fruitless_plans = 0;  // The latest that were tuned, if they gained nothing.
  // Tuned plans that later lost to the untuned one, and were measured again.
  std::atomic<uint64_t> plans_retuned = 0;

  // Requests under an error budget: those since the last that was sampled, and those that were run
  // again exactly.
  std::atomic<uint64_t> unsampled_requests = 0;
  std::atomic<uint64_t> error_checks = 0;
  std::atomic<double> observed_error = 0;  // The largest among them.
  std::atomic<uint64_t> budget_violations = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_MODEL_STATS_H_
