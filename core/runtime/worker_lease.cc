#include "core/runtime/worker_lease.h"

#include "core/base/stopwatch.h"

namespace opserve {
namespace {

// How often a running request is charged for its time, even if nothing else changes.
constexpr std::chrono::milliseconds kChargeInterval(2);
constexpr std::chrono::milliseconds kPollInterval(25);

}  // namespace

WorkerLease::WorkerLease(WorkerPool& pool, const Cancellation& cancellation,
                         const std::function<void()>& poll, const Options& options)
    : pool_(pool),
      poll_(poll),
      deterministic_(options.deterministic),
      outer_team_(CurrentTeam()),
      job_(cancellation),
      next_poll_(Clock::now() + kPollInterval) {
  job_.model = options.model;
  job_.priority = options.priority;
  job_.urgent = options.urgent;
  job_.start_by = options.start_by;
}

WorkerLease::~WorkerLease() {
  pool_.Release(job_, /*is_last=*/true);
  SetTeam(outer_team_);
}

absl::Status WorkerLease::Acquire(Demand demand) {
  if (alone_) {
    demand.workers = pool_.workers();
    demand.bytes = pool_.platform_.allocator().limit_bytes();
    demand.offer = nullptr;
  }
  const Stopwatch watch;
  absl::Status status = pool_.Acquire(job_, demand, poll_);
  queue_seconds_ += watch.seconds();
  held_ = status.ok() && job_.worker != nullptr;
  if (held_) {
    job_.worker->AttachThread();
    status = Consult(/*has_allocated=*/false);
    // So that the pool hears of the arena before the first step.
    if (demand.bytes > 0) next_consultation_ = {};
  }
  if (!held_ || !status.ok()) Release();
  return status;
}

absl::Status WorkerLease::Yield() {
  const Clock::time_point now = Clock::now();
  if (now >= next_poll_) {
    poll_();
    next_poll_ = now + kPollInterval;
  }
  if (held_ && (now >= next_consultation_ || pool_.epoch_ != epoch_)) {
    ABSL_RETURN_IF_ERROR(Consult(/*has_allocated=*/!alone_));
  }
  return job_.CheckWanted();
}

absl::Status WorkerLease::Consult(bool has_allocated) {
  epoch_ = pool_.epoch_;
  const absl::StatusOr<int> threads = pool_.Yield(job_, has_allocated, poll_, queue_seconds_);
  held_ = threads.ok();
  ABSL_RETURN_IF_ERROR(threads.status());
  SetTeam({*threads, deterministic_});
  next_consultation_ = Clock::now() + kChargeInterval;
  return absl::OkStatus();
}

void WorkerLease::Release() {
  held_ = false;
  pool_.Release(job_, /*is_last=*/false);
  SetTeam(outer_team_);
}

void WorkerLease::RunAlone() {
  Release();
  alone_ = true;
  job_.may_pause = false;
}

void WorkerLease::EndBatch() { pool_.EndBatch(job_); }

}  // namespace opserve
