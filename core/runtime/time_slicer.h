#ifndef OPSERVE_CORE_RUNTIME_TIME_SLICER_H_
#define OPSERVE_CORE_RUNTIME_TIME_SLICER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>

#include "core/compiler/autotune.h"
#include "core/runtime/worker_pool.h"

namespace opserve {

// Gives a thread that plans and measures outside the pool short slices of a worker's time, so that
// requests can run between them. During a slice the thread releases its OpenMP team, because with
// more team threads than cores OpenMP makes them all sleep at each barrier. Only the thread that
// created it may call it.
class TimeSlicer final : public PlanTimer {
 public:
  enum class Priority : uint8_t {
    kRequest,     // An admitted request waits for the result.
    kBackground,  // Nobody waits, so slices run in time that requests leave.
  };

  // `poll` is called every few milliseconds while the thread waits.
  TimeSlicer(WorkerPool& pool, Priority priority, const Cancellation& cancellation,
             std::function<void()> poll, std::atomic<uint64_t>& discarded_samples);
  ~TimeSlicer() override;

  // Runs `work` on a worker as one slice, and waits for it.
  absl::Status RunOnWorker(WorkerPool::Work work);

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
  const Priority priority_;
  const Cancellation& cancellation_;
  const std::function<void()> poll_;
  std::atomic<uint64_t>& discarded_samples_;
  const int active_levels_;
  uint64_t arrivals_;
  std::chrono::steady_clock::time_point alone_from_;
  std::chrono::steady_clock::time_point next_poll_;
  bool disturbed_ = false;
  double busy_seconds_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_TIME_SLICER_H_
