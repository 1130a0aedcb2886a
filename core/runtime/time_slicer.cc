#include "core/runtime/time_slicer.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/base/exceptions.h"
#include "core/base/fault_points.h"
#include "core/base/stopwatch.h"
#include "core/runtime/worker_lease.h"

namespace opserve {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(25);
constexpr int kMaxAttempts = 3;
constexpr double kMaxDisturbedShare = 0.1;  // Of a whole plan's time.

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
    UpdateThreadTeam();
    next_poll_ = Clock::now() + kPollInterval;
  }
  return cancellation_.Check();
}

absl::Status TimeSlicer::RunOnWorker(Work work, double longest_step) {
  ABSL_RETURN_IF_ERROR(Check());
  const auto run_here = [&]() -> absl::Status {
    WorkerLease lease(pool_, cancellation_, poll_, {});
    ABSL_RETURN_IF_ERROR(lease.Acquire({.workers = pool_.timing_workers()}));
    lease_ = &lease;
    const absl::Cleanup forget = [this] { lease_ = nullptr; };
    return CatchExceptions([&] { return work(lease.worker()); });
  };
  absl::Status status = slots_ != nullptr
                            ? slots_->Execute(work, cancellation_, {own_worker_, longest_step})
                            : run_here();
  UpdateThreadTeam();
  return status;
}

DisturbanceMeter TimeSlicer::StartMeter(const Worker& worker) const {
  return {pool_, worker.site().device.info().is_host(), slots_ == nullptr || slots_->in_slot(),
          slots_ == nullptr};
}

absl::StatusOr<double> TimeSlicer::TimeOnce(absl::FunctionRef<absl::StatusOr<double>(Worker&)> time,
                                            double longest_step) {
  double seconds = 0;
  had_no_turn_ = true;
  const absl::Status status = RunOnWorker(
      [&](Worker& worker) -> absl::Status {
        had_no_turn_ = false;
        PausePoint("sample");
        ABSL_ASSIGN_OR_RETURN(seconds, time(worker));
        return absl::OkStatus();
      },
      longest_step);
  if (had_no_turn_ && absl::IsAborted(status)) return seconds;
  ABSL_RETURN_IF_ERROR(status);
  return seconds;
}

// Requests go first between the steps, and the time that they take is left out.
absl::StatusOr<double> TimeSlicer::TimeSteps(Worker& worker, const Plan& plan,
                                             std::span<const Tensor> feeds) {
  double seconds = 0;
  double disturbed_seconds = 0;
  std::optional meter(StartMeter(worker));
  Stopwatch watch;
  const auto end_stretch = [&] {
    const double stretch = watch.seconds();
    seconds += stretch;
    if (meter->Read(stretch) == Disturbance::kCertain) disturbed_seconds += stretch;
  };
  const auto between_steps = [&]() -> absl::Status {
    if (slots_ != nullptr ? !slots_->MustPause() : pool_.load().queued == 0)
      return cancellation_.Check();
    end_stretch();
    ABSL_RETURN_IF_ERROR(slots_ != nullptr ? slots_->Pause(cancellation_) : lease_->Yield());
    meter.emplace(StartMeter(worker));
    watch = {};
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(worker.Run(plan, {feeds}, between_steps, nullptr).status());
  end_stretch();
  busy_seconds_ += seconds;
  disturbance_ =
      disturbed_seconds > kMaxDisturbedShare * seconds ? Disturbance::kCertain : Disturbance::kNone;
  return seconds;
}

absl::StatusOr<std::optional<double>> TimeSlicer::TimePlan(const Plan& plan,
                                                           std::span<const Tensor> feeds) {
  double longest = 0;
  for (const Step& step : plan.steps) {
    if (step.option != nullptr) longest = std::max(longest, step.option->seconds);
  }
  return RetryIfDisturbed([&] {
    return TimeOnce([&](Worker& worker) { return TimeSteps(worker, plan, feeds); }, longest);
  });
}

absl::StatusOr<double> TimeSlicer::Time(const Device& device, double expected_seconds,
                                        absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) {
  return TimeOnce(
      [&](Worker& worker) {
        const DisturbanceMeter meter = StartMeter(worker);
        const Stopwatch watch;
        absl::StatusOr<double> seconds =
            time((&device == &worker.site().device ? worker.site() : worker.host()).stream);
        busy_seconds_ += watch.seconds();
        disturbance_ = meter.Read(watch.seconds());
        return seconds;
      },
      expected_seconds);
}

absl::StatusOr<std::optional<double>> TimeSlicer::RetryIfDisturbed(
    absl::FunctionRef<absl::StatusOr<double>()> sample) {
  std::optional<double> fastest;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    ABSL_ASSIGN_OR_RETURN(const double seconds, sample());
    if (had_no_turn_) break;
    if (disturbance_ == Disturbance::kNone) return seconds;
    ++discarded_samples_;
    // A disturbance only ever adds time.
    if (disturbance_ == Disturbance::kPossible)
      fastest = std::min(fastest.value_or(seconds), seconds);
  }
  return fastest;
}

}  // namespace opserve
