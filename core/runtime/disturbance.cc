#include "core/runtime/disturbance.h"

#include <algorithm>

#include "core/base/host.h"
#include "core/kernel/parallel.h"
#include "core/kernel/thread_pool.h"

namespace opserve {
namespace {

// Waking a thread counts as a short wait even on a quiet machine. A busy process takes a core for
// milliseconds at a time.
constexpr double kMaxWaitSeconds = 3e-4;
constexpr double kMaxWaitShare = 0.1;
constexpr double kMaxWakeSeconds = 1e-3;

// With more threads than cores they always wait for each other, in requests too.
bool HasCoreForEachThread() {
  static const int kCores = UsableCpus(ReadCgroupLimits());
  return MaxThreads() <= kCores;
}

}  // namespace

DisturbanceMeter::DisturbanceMeter(const WorkerPool& pool, bool on_host, bool holds_device,
                                   bool is_request)
    : pool_(pool),
      holds_device_(holds_device),
      is_request_(is_request),
      watches_cores_(on_host && HasCoreForEachThread()),
      load_(pool.load()),
      waited_(watches_cores_ ? SecondsWaitedForCores() : 0) {}

Disturbance DisturbanceMeter::Read(double seconds) const {
  const WorkerPool::Load load = pool_.load();
  // A helper that has been waiting all along is counted only once it runs.
  if (watches_cores_ &&
      (!WakeHelpers(TeamShares(), kMaxWakeSeconds) ||
       SecondsWaitedForCores() - waited_ > std::max(kMaxWaitSeconds, kMaxWaitShare * seconds))) {
    return Disturbance::kCertain;
  }
  if (std::max(load.running, load_.running) > (is_request_ ? 1U : 0U)) return Disturbance::kCertain;
  if (load.arrivals == load_.arrivals) return Disturbance::kNone;
  return holds_device_ ? Disturbance::kPossible : Disturbance::kCertain;
}

}  // namespace opserve
