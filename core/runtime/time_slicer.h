#ifndef OPSERVE_CORE_RUNTIME_TIME_SLICER_H_
#define OPSERVE_CORE_RUNTIME_TIME_SLICER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

#include "core/compiler/autotune.h"
#include "core/kernel/parallel.h"
#include "core/runtime/background_slots.h"
#include "core/runtime/disturbance.h"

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

  // See BackgroundSlots::Options. The worker must outlive the last slice.
  void set_own_worker(Worker& worker) { own_worker_ = &worker; }

  // Runs `work` as one slice, with all the threads that a lone request has.
  absl::Status RunOnWorker(Work work, double longest_step = 0);

  // Calls `poll` if that is due, and returns an error if the work is cancelled.
  absl::Status Check();

  absl::StatusOr<std::optional<double>> TimePlan(const Plan& plan,
                                                 std::span<const Tensor> feeds) override;
  absl::StatusOr<double> Time(const Device& device, double expected_seconds,
                              absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) override;
  absl::StatusOr<std::optional<double>> RetryIfDisturbed(
      absl::FunctionRef<absl::StatusOr<double>()> sample) override;
  double busy_seconds() const override { return busy_seconds_; }

 private:
  absl::StatusOr<double> TimeOnce(absl::FunctionRef<absl::StatusOr<double>(Worker&)> time,
                                  double longest_step);
  absl::StatusOr<double> TimeSteps(Worker& worker, const Plan& plan, std::span<const Tensor> feeds);
  DisturbanceMeter StartMeter(const Worker& worker) const;
  void UpdateThreadTeam();

  WorkerPool& pool_;
  BackgroundSlots* slots_ = nullptr;  // Null for a request.
  Worker* own_worker_ = nullptr;
  WorkerLease* lease_ = nullptr;  // During a request's slice.
  const Cancellation& cancellation_;
  const std::function<void()> poll_;
  std::atomic<uint64_t>& discarded_samples_;
  const Team outer_team_;
  uint64_t arrivals_;
  std::chrono::steady_clock::time_point alone_from_;
  std::chrono::steady_clock::time_point next_poll_;
  Disturbance disturbance_ = Disturbance::kNone;  // Of the latest run.
  bool had_no_turn_ = false;
  double busy_seconds_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_TIME_SLICER_H_
