#include "core/runtime/admission.h"

#include "absl/strings/cord.h"

namespace opserve {
namespace {

// A shorter gap is probably a client between two calls.
constexpr std::chrono::milliseconds kIdleAfter(20);
// Without spare places, a flood of requests for one model would shut out all others.
constexpr size_t kQueueToSpareRatio = 8;
constexpr std::string_view kQueueFull = "opserve/queue-full";

}  // namespace

absl::Status QueueFull(const std::string& message) {
  absl::Status status = ResourceExhausted(message);
  status.SetPayload(kQueueFull, {});
  return status;
}

bool IsQueueFull(const absl::Status& status) { return status.GetPayload(kQueueFull).has_value(); }

absl::StatusOr<Ticket> Admission::Admit(uint64_t model) {
  {
    const std::scoped_lock lock(mutex_);
    const size_t spare = by_model_.contains(model) ? 0 : max_queue_ / kQueueToSpareRatio;
    if (counts_.admitted >= workers_ + max_queue_ + spare) {
      return QueueFull(
          absl::StrCat("the queue is full at ", max_queue_, " requests (--max-queue)"));
    }
    ++by_model_[model];
    if (const Clock::time_point now = Clock::now();
        counts_.admitted++ == 0 && now >= counts_.idle_from) {
      counts_.busy_from = now;
    }
    ++counts_.arrivals;
  }
  return Ticket(this, [model](Admission* self) {
    const std::scoped_lock lock(self->mutex_);
    const auto count = self->by_model_.find(model);
    if (--count->second == 0) self->by_model_.erase(count);
    --self->counts_.admitted;
    self->counts_.idle_from = Clock::now() + kIdleAfter;
  });
}

bool Admission::IsIdle(Clock::duration for_at_least) const {
  const std::scoped_lock lock(mutex_);
  return counts_.admitted == 0 && Clock::now() >= counts_.idle_from + for_at_least;
}

Admission::Counts Admission::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace opserve
