#ifndef OPSERVE_CORE_RUNTIME_BACKGROUND_TUNER_H_
#define OPSERVE_CORE_RUNTIME_BACKGROUND_TUNER_H_

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "core/autotune/tuning_budget.h"
#include "core/runtime/background_slots.h"
#include "core/runtime/plan_cache.h"
#include "core/runtime/planner.h"
#include "core/runtime/worker_pool.h"

namespace opserve {

// Tunes provisional plans, which run with estimated kernels. It times the candidates that a plan
// lacks, binds it again, and replaces the plan in the cache. It starts with the plan whose untuned
// problems have taken the most time, and uses the workers only when requests leave them time. At
// growing intervals it also checks that a tuned plan still beats the untuned one. Thread-safe.
class BackgroundTuner {
 public:
  struct Dependencies {
    const Platform& platform;
    Planner& planner;
    PlanCache& plans;
    const WorkerPools& pools;
    double share;      // Of a busy device's time.
    double cores;      // The processor time that it may use for each second.
    size_t max_bytes;  // The memory that one measurement may use.
    std::atomic<uint64_t>& discarded_samples;
  };

  explicit BackgroundTuner(Dependencies deps);
  ~BackgroundTuner();

  // Queues a plan for tuning. The task lapses if the cache drops the plan.
  void Add(const PlanPtr& provisional);

  // Call it after each run of a tuned or provisional plan.
  void RecordRun(const PlanPtr& plan, double seconds);

  // Pauses tuning until the ticket is destroyed, so that a request can measure undisturbed.
  Ticket Suspend();

  // Cancels the current attempt to free its memory, and waits for it to end. Returns false if there
  // was none, or if it did not end in time.
  bool Interrupt();

  // Whether the caller is the thread that tunes in the background.
  static bool IsThisThread();

 private:
  using Clock = std::chrono::steady_clock;

  struct Task {
    std::weak_ptr<const CachedPlan> plan;
    Clock::time_point due;
    int backoffs = 0;
  };

  void Loop();
  void CancelAttempt();
  void SetIdleThread(pid_t thread);
  // The due task with the most served time, if that is over `heat`. Requires `mutex_`.
  std::list<Task>::iterator Hottest(double heat);
  // Returns the task to queue again, if the plan still needs tuning.
  std::optional<Task> TryToTune(const Task& task, Cancellation& cancellation);
  // Returns null if the plan is fine as it is.
  absl::StatusOr<PlanPtr> Rebuild(const CachedPlan& old, Cancellation& cancellation);
  absl::Status YieldToHotterPlan(const CachedPlan& current);

  const Dependencies deps_;
  std::map<const Device*, BackgroundSlots> slots_;
  TuningBudget budget_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Task> tasks_;
  size_t next_sweep_ = 0;
  Cancellation* attempt_ = nullptr;  // Cancels the current attempt. Null between attempts.
  pid_t idle_thread_ = 0;            // The attempt's thread, while it has the lowest priority.
  uint64_t attempts_ended_ = 0;
  int suspensions_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_BACKGROUND_TUNER_H_
