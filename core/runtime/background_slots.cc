#include "core/runtime/background_slots.h"

#include <algorithm>
#include <utility>

#include "core/base/exceptions.h"

namespace opserve {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPollInterval(20);
// A slot is a fraction of the request before it, so it delays the next one little.
constexpr int kRequestToSlotRatio = 6;
constexpr std::chrono::microseconds kMinSlot(50);
constexpr milliseconds kMaxSlot(3);
// A step that has started is finished. After a long request, it may be that fraction of it.
constexpr milliseconds kMaxStep(3);
constexpr milliseconds kMaxWaitForIdle(500);
// The other workers stand idle while a slot waits for the last one to end its step.
constexpr milliseconds kMaxWaitForSteps(30);
// Most bursts of requests end soon, and the idle time after them is free. So the slots' share
// starts at nothing, and is whole only once the device has been busy for this long.
constexpr std::chrono::duration<double> kFullShareAfter(60);

}  // namespace

BackgroundSlots::BackgroundSlots(WorkerPool& pool, double share)
    : pool_(pool), share_(share), longest_step_(kMaxStep), thread_([this] { Loop(); }) {}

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

absl::Status BackgroundSlots::Execute(Work work, const Cancellation& cancellation,
                                      Options options) {
  Task task{work, options};
  const Clock::time_point give_up = Clock::now() + kMaxWaitForIdle;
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
    if (options.longest_step > longest_step_.count() && Clock::now() >= give_up) {
      return absl::AbortedError("the device is not idle");
    }
    waiting_ = &task;
  }
}

void BackgroundSlots::Loop() {
  Lock lock(mutex_);
  const auto has_short_task = [this] {
    return waiting_ != nullptr && waiting_->options.longest_step <= longest_step_.count();
  };
  const auto unlocked = [&](bool (BackgroundSlots::*method)()) {
    lock.unlock();
    const bool result = (this->*method)();
    lock.lock();
    return result;
  };
  while (true) {
    changed_.wait(lock, [this] { return stopping_ || waiting_ != nullptr || requests_ > 0; });
    if (stopping_) return;
    const bool idle = pool_.admission().IsIdle();
    if (idle && waiting_ != nullptr) {
      const bool ready =
          waiting_->options.worker != nullptr || unlocked(&BackgroundSlots::TakeDevice);
      if (ready && waiting_ != nullptr) RunTask(lock);
      EndSlot();
    } else if (idle || requests_ == 0 || !IsSlotDue()) {
      changed_.wait_for(lock, kPollInterval);
    } else if (unlocked(&BackgroundSlots::BeginSlot)) {
      // Even an empty slot helps, since it frees a core for the thread that prepares the next task.
      while (in_slot() && changed_.wait_until(lock, slot_end_, has_short_task)) {
        RunTask(lock);
        if (Clock::now() >= slot_end_) break;
      }
      EndSlot();
    }
  }
}

bool BackgroundSlots::IsSlotDue() const {
  const Clock::time_point now = Clock::now();
  const double share =
      share_ * std::min(1.0, (now - pool_.admission().counts().busy_from) / kFullShareAfter);
  return (now - slot_start_) * share > last_length_;
}

bool BackgroundSlots::TakeDevice() {
  const absl::Status acquired = CatchExceptions([&] {
    return lease_
        .emplace(pool_, never_, no_poll_,
                 WorkerLease::Options{.start_by = Clock::now() + kMaxWaitForSteps, .urgent = true})
        .Acquire({.workers = pool_.timing_workers()});
  });
  if (!acquired.ok()) lease_.reset();
  return acquired.ok();
}

bool BackgroundSlots::BeginSlot() {
  // After a request's end, a lone client is busy with the answer and loses the least.
  const std::optional<Clock::duration> request = pool_.AwaitCompletion(kPollInterval);
  if (!request) return false;
  slot_start_ = Clock::now();
  if (!TakeDevice()) {
    last_length_ = Clock::now() - slot_start_;
    return false;
  }
  const Clock::duration length = *request / kRequestToSlotRatio;
  slot_end_ = Clock::now() + std::clamp<Clock::duration>(length, kMinSlot, kMaxSlot);
  const std::scoped_lock lock(mutex_);
  longest_step_ = std::max<Clock::duration>(length, kMaxStep);
  return true;
}

void BackgroundSlots::EndSlot() {
  // A device that was taken in idle time has not had a slot, and owes the requests nothing.
  if (std::exchange(slot_end_, {}) != Clock::time_point())
    last_length_ = Clock::now() - slot_start_;
  lease_.reset();
}

void BackgroundSlots::RunTask(Lock& lock) {
  Task& task = *std::exchange(waiting_, nullptr);
  lock.unlock();
  absl::Status status = CatchExceptions([&] {
    Worker& worker =
        task.options.worker == nullptr ? lease_.value().worker() : *task.options.worker;
    worker.AttachThread();
    return task.work(worker);
  });
  lock.lock();
  task.result = std::move(status);
  changed_.notify_all();
}

bool BackgroundSlots::MustPause() const {
  return (!in_slot() || Clock::now() >= slot_end_) && pool_.admission().counts().admitted > 0;
}

absl::Status BackgroundSlots::Pause(const Cancellation& cancellation) {
  EndSlot();
  while (!pool_.admission().IsIdle()) {
    ABSL_RETURN_IF_ERROR(cancellation.Check());
    if (!IsSlotDue()) {
      std::this_thread::sleep_for(kPollInterval);
    } else if (BeginSlot()) {
      break;
    }
  }
  return absl::OkStatus();
}

}  // namespace opserve
