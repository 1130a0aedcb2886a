#include "core/runtime/time_slicer.h"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/fault_points.h"
#include "core/base/stopwatch.h"
#include "core/runtime/worker_lease.h"

namespace opserve {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(25);
// Under steady load every sample may be disturbed, and tuning must still end.
constexpr int kMaxAttempts = 3;

int64_t PreemptionsOfThisThread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

}  // namespace

TimeSlicer::TimeSlicer(WorkerPool& pool, const Cancellation& cancellation,
                       std::function<void()> poll, std::atomic<uint64_t>& discarded_samples)
    : pool_(pool),
      cancellation_(cancellation),
      poll_(std::move(poll)),
      discarded_samples_(discarded_samples),
      outer_team_(CurrentTeam()),
      arrivals_(pool.load().arrivals) {
  UpdateThreadTeam();
}

TimeSlicer::TimeSlicer(BackgroundSlots& slots, const Cancellation& cancellation,
                       std::atomic<uint64_t>& discarded_samples)
    : TimeSlicer(slots.pool(), cancellation, [] {}, discarded_samples) {
  slots_ = &slots;
  UpdateThreadTeam();
}

TimeSlicer::~TimeSlicer() { SetTeam(outer_team_); }

// Between slices, only a request that has the device to itself may use more than one thread.
void TimeSlicer::UpdateThreadTeam() {
  const WorkerPool::Load load = pool_.load();
  if (std::exchange(arrivals_, load.arrivals) != load.arrivals || load.running > 0) {
    alone_from_ = Clock::now() + std::chrono::seconds(1);
  }
  const bool alone = slots_ == nullptr && Clock::now() >= alone_from_;
  // The shares stay, so that a tactic is checked as it will run.
  SetTeam({alone ? outer_team_.threads : 1, /*fixed_shares=*/true});
}

absl::Status TimeSlicer::Check() {
  if (Clock::now() >= next_poll_) {
    poll_();
    next_poll_ = Clock::now() + kPollInterval;
  }
  return cancellation_.Check();
}

absl::Status TimeSlicer::RunOnWorker(Work work) {
  ABSL_RETURN_IF_ERROR(Check());
  const bool background = slots_ != nullptr;
  const auto monitored = [&](Worker& worker) {
    const WorkerPool::Load before = pool_.load();
    const int64_t preemptions = PreemptionsOfThisThread();
    const Stopwatch watch;
    absl::Status status = work(worker);
    busy_seconds_ += watch.seconds();
    const WorkerPool::Load after = pool_.load();
    const bool preempted =
        worker.site().device.info().is_host() && PreemptionsOfThisThread() != preemptions;
    disturbed_ = preempted || after.arrivals != before.arrivals ||
                 std::max(before.running, after.running) > (background ? 0U : 1U);
    return status;
  };
  const auto run_here = [&]() -> absl::Status {
    WorkerLease lease(pool_, cancellation_, poll_, {});
    ABSL_RETURN_IF_ERROR(lease.Acquire({.workers = pool_.timing_workers()}));
    return CatchExceptions([&] { return monitored(lease.worker()); });
  };
  absl::Status status = background ? slots_->Execute(monitored, cancellation_) : run_here();
  UpdateThreadTeam();
  return status;
}

absl::StatusOr<double> TimeSlicer::TimeOnce(
    absl::FunctionRef<absl::StatusOr<double>(Worker&)> time) {
  double seconds = 0;
  ABSL_RETURN_IF_ERROR(RunOnWorker([&](Worker& worker) -> absl::Status {
    PausePoint("sample");
    ABSL_ASSIGN_OR_RETURN(seconds, time(worker));
    return absl::OkStatus();
  }));
  return seconds;
}

absl::StatusOr<double> TimeSlicer::TimePlan(const Plan& plan, std::span<const Tensor> feeds) {
  const auto time = [&](Worker& worker) -> absl::StatusOr<double> {
    const Stopwatch watch;
    ABSL_RETURN_IF_ERROR(
        worker.Run(plan, {feeds}, [this] { return cancellation_.Check(); }, nullptr).status());
    return watch.seconds();
  };
  return RetryIfDisturbed([&] { return TimeOnce(time); });
}

absl::StatusOr<double> TimeSlicer::Time(const Device& device,
                                        absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) {
  return TimeOnce([&](Worker& worker) {
    return time((&device == &worker.site().device ? worker.site() : worker.host()).stream);
  });
}

absl::StatusOr<double> TimeSlicer::RetryIfDisturbed(
    absl::FunctionRef<absl::StatusOr<double>()> sample) {
  ABSL_ASSIGN_OR_RETURN(double seconds, sample());
  for (int attempt = 1; disturbed_ && attempt < kMaxAttempts; ++attempt) {
    ++discarded_samples_;
    ABSL_ASSIGN_OR_RETURN(const double again, sample());
    // A disturbance only ever adds time.
    seconds = disturbed_ ? std::min(seconds, again) : again;
  }
  return seconds;
}

}  // namespace opserve
