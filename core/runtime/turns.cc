#include "core/runtime/turns.h"

#include <omp.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "core/base/fault_points.h"
#include "core/base/stopwatch.h"

namespace opserve {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval(25);
// Under steady load no sample may be clean, and tuning must still end.
constexpr int kMostAttempts = 3;

int64_t PreemptionsOfThisThread() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

void DismissTeam() { omp_pause_resource_all(omp_pause_soft); }

}  // namespace

Turns::Turns(WorkerPool& pool, Urgency urgency, const Cancellation& cancellation,
             std::function<void()> poll, std::atomic<uint64_t>& discarded_samples)
    : pool_(pool),
      urgency_(urgency),
      cancellation_(cancellation),
      poll_(std::move(poll)),
      discarded_samples_(discarded_samples),
      active_levels_(omp_get_max_active_levels()),
      arrivals_(pool.load().arrivals) {
  ChooseTeam();
}

Turns::~Turns() {
  DismissTeam();
  omp_set_max_active_levels(active_levels_);
}

// Between its turns, a request that has the device to itself may compute on all the threads.
// Otherwise parallel regions get one, while kernels are still made for a worker's number.
void Turns::ChooseTeam() {
  const WorkerPool::Load load = pool_.load();
  if (std::exchange(arrivals_, load.arrivals) != load.arrivals || load.running > 0) {
    alone_from_ = Clock::now() + std::chrono::seconds(1);
  }
  const bool alone = urgency_ == Urgency::kRequest && Clock::now() >= alone_from_;
  omp_set_max_active_levels(alone ? active_levels_ : 0);
}

absl::Status Turns::Check() {
  if (Clock::now() >= next_poll_) {
    poll_();
    next_poll_ = Clock::now() + kPollInterval;
  }
  return cancellation_.Check();
}

absl::Status Turns::Take(WorkerPool::Work work) {
  ABSL_RETURN_IF_ERROR(Check());
  DismissTeam();
  const bool background = urgency_ == Urgency::kBackground;
  const auto watched = [&](Worker& worker) {
    const WorkerPool::Load before = pool_.load();
    const int64_t preemptions = PreemptionsOfThisThread();
    const Stopwatch watch;
    absl::Status status = work(worker);
    seconds_lent_ += watch.seconds();
    const WorkerPool::Load after = pool_.load();
    const bool preempted =
        worker.site().device.info().is_host() && PreemptionsOfThisThread() != preemptions;
    disturbed_ = preempted || after.arrivals != before.arrivals ||
                 std::max(before.running, after.running) > (background ? 0U : 1U);
    return status;
  };
  absl::Status status = background ? pool_.ExecuteInBackground(watched, cancellation_, poll_)
                                   : pool_.Execute(watched, cancellation_, poll_);
  ChooseTeam();
  return status;
}

absl::StatusOr<double> Turns::TimeOnce(absl::FunctionRef<absl::StatusOr<double>(Worker&)> time) {
  double seconds = 0;
  ABSL_RETURN_IF_ERROR(Take([&](Worker& worker) -> absl::Status {
    PausePoint("sample");
    ABSL_ASSIGN_OR_RETURN(seconds, time(worker));
    return absl::OkStatus();
  }));
  return seconds;
}

absl::StatusOr<double> Turns::Sample(absl::FunctionRef<absl::StatusOr<double>(Worker&)> time) {
  return Undisturbed([&] { return TimeOnce(time); });
}

absl::StatusOr<double> Turns::Time(const Device& device,
                                   absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) {
  return TimeOnce([&](Worker& worker) {
    return time((&device == &worker.site().device ? worker.site() : worker.host()).stream);
  });
}

absl::StatusOr<double> Turns::Undisturbed(absl::FunctionRef<absl::StatusOr<double>()> sample) {
  ABSL_ASSIGN_OR_RETURN(double seconds, sample());
  for (int attempt = 1; disturbed_ && attempt < kMostAttempts; ++attempt) {
    ++discarded_samples_;
    ABSL_ASSIGN_OR_RETURN(const double again, sample());
    // A disturbance only ever adds time.
    seconds = disturbed_ ? std::min(seconds, again) : again;
  }
  return seconds;
}

}  // namespace opserve
