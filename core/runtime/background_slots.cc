#include "core/runtime/background_slots.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "core/base/exceptions.h"
#include "core/runtime/worker_lease.h"

namespace opserve {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPollInterval(20);
// A slot is a fraction of the request before it, so it delays the next one little.
constexpr int kRequestToSlotRatio = 6;
constexpr std::chrono::microseconds kMinSlot(50);
constexpr milliseconds kMaxSlot(5);
// The other workers stand idle while a slot waits for the last one to end its step.
constexpr milliseconds kMaxWaitForSteps(30);
// Most bursts of requests end soon, and the idle time after them is free. So the slots' share
// starts at nothing, and is whole only once the device has been busy for this long.
constexpr std::chrono::duration<double> kFullShareAfter(60);

}  // namespace

BackgroundSlots::BackgroundSlots(WorkerPool& pool, double share)
    : pool_(pool), share_(share), thread_([this] { Loop(); }) {}

BackgroundSlots::~BackgroundSlots() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

Ticket BackgroundSlots::Request() {
  {
    const std::scoped_lock lock(mutex_);
    ++requests_;
  }
  changed_.notify_all();
  return {this, [](BackgroundSlots* self) {
            const std::scoped_lock lock(self->mutex_);
            --self->requests_;
          }};
}

absl::Status BackgroundSlots::Execute(Work work, const Cancellation& cancellation) {
  Task task{work};
  Lock lock(mutex_);
  while (!changed_.wait_for(lock, kPollInterval, [this] { return waiting_ == nullptr; })) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
  }
  waiting_ = &task;
  // Unlock before notifying. The thread that wakes preempts this one, and needs the lock.
  lock.unlock();
  changed_.notify_all();
  lock.lock();
  while (true) {
    changed_.wait_for(lock, kPollInterval, [&] { return task.result.has_value(); });
    if (task.result) return *task.result;
    if (waiting_ != &task) continue;
    waiting_ = nullptr;
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    waiting_ = &task;
  }
}

void BackgroundSlots::Loop() {
  Lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || waiting_ != nullptr || requests_ > 0; });
    if (stopping_) return;
    const Admission::Counts counts = pool_.admission().counts();
    const bool idle = counts.admitted == 0 && Clock::now() >= counts.idle_from;
    if (idle && waiting_ != nullptr) {
      RunSlot({}, lock);
    } else if (idle || requests_ == 0 || !IsSlotDue(counts)) {
      changed_.wait_for(lock, kPollInterval);
    } else {
      // After a request's end, a lone client is busy with the answer and loses the least.
      lock.unlock();
      const std::optional<Clock::duration> request = pool_.AwaitCompletion(kPollInterval);
      lock.lock();
      if (!request) continue;
      last_start_ = Clock::now();
      RunSlot(std::clamp<Clock::duration>(*request / kRequestToSlotRatio, kMinSlot, kMaxSlot),
              lock);
      last_length_ = Clock::now() - last_start_;
    }
  }
}

bool BackgroundSlots::IsSlotDue(const Admission::Counts& counts) const {
  const Clock::time_point now = Clock::now();
  const double share = share_ * std::min(1.0, (now - counts.busy_from) / kFullShareAfter);
  return (now - last_start_) * share > last_length_;
}

void BackgroundSlots::RunSlot(Clock::duration length, Lock& lock) {
  const Cancellation never;
  const std::function<void()> no_poll = [] {};
  lock.unlock();
  WorkerLease lease(pool_, never, no_poll,
                    {.start_by = Clock::now() + kMaxWaitForSteps, .urgent = true});
  const absl::Status acquired =
      CatchExceptions([&] { return lease.Acquire({.workers = pool_.timing_workers()}); });
  lock.lock();
  if (!acquired.ok()) return;
  const Clock::time_point end = Clock::now() + length;
  // Even an empty slot helps, since it frees a core for the thread that prepares the next task.
  while (changed_.wait_until(lock, end, [this] { return waiting_ != nullptr; })) {
    Task& task = *std::exchange(waiting_, nullptr);
    lock.unlock();
    absl::Status status = CatchExceptions([&] { return task.work(lease.worker()); });
    lock.lock();
    task.result = std::move(status);
    changed_.notify_all();
    if (Clock::now() >= end) break;
  }
}

}  // namespace opserve
