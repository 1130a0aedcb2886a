#ifndef OPSERVE_CORE_AUTOTUNE_TUNING_BUDGET_H_
#define OPSERVE_CORE_AUTOTUNE_TUNING_BUDGET_H_

#include <chrono>
#include <mutex>

namespace opserve {

// The processor time that background tuning may use, as a token bucket. Thread-safe.
class TuningBudget {
 public:
  using Clock = std::chrono::steady_clock;

  // The bucket fills at the rate of this many cores.
  explicit TuningBudget(double cores, Clock::time_point now = Clock::now());

  // Adds the time that requests spent on a plan that is waiting to be tuned.
  void Earn(double seconds);

  // Returns whether there is any left. Once it has run out, it returns false until a little has
  // collected, so that the timed runs do not each start on a cold machine.
  bool Spend(double seconds, Clock::time_point now = Clock::now());

 private:
  const double cores_;
  std::mutex mutex_;
  Clock::time_point filled_at_;
  double balance_;
  bool exhausted_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TUNING_BUDGET_H_
