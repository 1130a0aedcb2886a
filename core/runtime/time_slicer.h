#ifndef OPSERVE_CORE_RUNTIME_TIME_SLICER_H_
#define OPSERVE_CORE_RUNTIME_TIME_SLICER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

#include "core/compiler/autotune.h"
#include "core/kernel/parallel.h"
#include "core/runtime/background_slots.h"

namespace opserve {

// Gives a thread that plans and measures without a worker short slices of the device's time, so
// that requests can run between them. Only the thread that created it may call it.
class TimeSlicer final : public PlanTimer {
 public:
  using Work = BackgroundSlots::Work;

  // For an admitted request that waits for the result. `poll` is called every few milliseconds.
  TimeSlicer(WorkerPool& pool, const Cancellation& cancellation, std::function<void()> poll,
             std::atomic<uint64_t>& discarded_samples);
  // For work that nobody waits for, whose slices run in time that requests leave.
  TimeSlicer(BackgroundSlots& slots, const Cancellation& cancellation,
             std::atomic<uint64_t>& discarded_samples);
  ~TimeSlicer() override;

  // Runs `work` as one slice, with all the threads that a lone request has.
  absl::Status RunOnWorker(Work work);

  // Calls `poll` if that is due, and returns an error if the work is cancelled.
  absl::Status Check();

  absl::StatusOr<double> TimePlan(const Plan& plan, std::span<const Tensor> feeds) override;
  absl::StatusOr<double> Time(const Device& device,
                              absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) override;
  absl::StatusOr<double> RetryIfDisturbed(
      absl::FunctionRef<absl::StatusOr<double>()> sample) override;
  double busy_seconds() const override { return busy_seconds_; }

 private:
  absl::StatusOr<double> TimeOnce(absl::FunctionRef<absl::StatusOr<double>(Worker&)> time);
  void UpdateThreadTeam();

  WorkerPool& pool_;
  BackgroundSlots* slots_ = nullptr;  // Null for a request.
  const Cancellation& cancellation_;
  const std::function<void()> poll_;
  std::atomic<uint64_t>& discarded_samples_;
  const Team outer_team_;
  uint64_t arrivals_;
  std::chrono::steady_clock::time_point alone_from_;
  std::chrono::steady_clock::time_point next_poll_;
  bool disturbed_ = false;
  double busy_seconds_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_TIME_SLICER_H_
