#include "core/autotune/tuning_budget.h"

#include <algorithm>
#include <utility>

namespace opserve {
namespace {

// All in seconds of one core.
constexpr double kMaxCollected = 1.5;
constexpr double kMaxEarned = 20;
constexpr double kResumeAt = 0.2;

}  // namespace

TuningBudget::TuningBudget(double cores, Clock::time_point now)
    : cores_(cores), filled_at_(now), balance_(kMaxCollected) {}

void TuningBudget::Earn(double seconds) {
  const std::scoped_lock lock(mutex_);
  balance_ = std::min(balance_ + seconds, kMaxEarned);
}

bool TuningBudget::Spend(double seconds, Clock::time_point now) {
  const std::scoped_lock lock(mutex_);
  const std::chrono::duration<double> elapsed = now - std::exchange(filled_at_, now);
  balance_ =
      std::clamp(kMaxCollected, balance_, balance_ + cores_ * std::max(elapsed.count(), 0.0));
  balance_ -= seconds;
  exhausted_ = balance_ < (exhausted_ ? kResumeAt : 0);
  return !exhausted_;
}

}  // namespace opserve
