#include "core/runtime/worker_pool.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/stopwatch.h"
#include "core/runtime/batch_forming.h"

namespace opserve {
namespace {

using State = Job::State;

// Each poll takes a core from the compute threads for a moment, so a long queue polls less often.
constexpr std::chrono::milliseconds kPollInterval(100);
constexpr size_t kWaitersPerInterval = 256;
// A running job keeps its worker for about as long as the job that waits would take, within these
// bounds. Each switch costs the contents of a core's cache.
constexpr double kMinSliceSeconds = 0.0005;
constexpr double kMaxSliceSeconds = 0.01;
// A job moves to a longer class once it has run this many times as long as its class allows.
constexpr double kOverrun = 4;
// Runs that take no more than this fraction of --max-memory are not worth waiting for.
constexpr size_t kSmallShare = 256;

// Nothing is lost if memory runs out in `work`: the next poll of any waiting job tries again.
void TryTo(absl::FunctionRef<void()> work) {
  CatchExceptions([&] {
    work();
    return absl::OkStatus();
  }).IgnoreError();
}

absl::Status CheckInTime(const Job& job) {
  if (job.start_by == Job::Clock::time_point::max() || Job::Clock::now() < job.start_by) {
    return absl::OkStatus();
  }
  return absl::UnavailableError("the request's timeout expired before it could start");
}

}  // namespace

WorkerPool::WorkerPool(const Platform& platform, Device& device, Options options)
    : platform_(platform),
      device_(device),
      options_(options),
      admission_(options.workers, options.max_queue),
      spares_(platform, device),
      free_workers_(options.workers) {
  // So that giving up a worker never allocates.
  running_.reserve(options.workers);
  idle_.reserve(options.workers + 1);
}

absl::StatusOr<std::unique_ptr<WorkerPool>> WorkerPool::Start(const Platform& platform,
                                                              Device& device, Options options) {
  std::unique_ptr<WorkerPool> pool(new WorkerPool(platform, device, options));
  for (int i = 0; i < options.workers; ++i) {
    absl::StatusOr<std::unique_ptr<Worker>> worker = Worker::Create(platform, device);
    ABSL_RETURN_IF_ERROR(WithContext(worker.status(), "device " + device.info().name()));
    pool->idle_.push_back({*std::move(worker)});
  }
  return pool;
}

absl::Status WorkerPool::Acquire(Job& job, const Demand& demand, Poll poll) {
  ABSL_RETURN_IF_ERROR(job.cancellation.Check());
  ABSL_RETURN_IF_ERROR(CheckInTime(job));
  Lock lock(mutex_);
  const bool was_running = job.state == State::kRunning;
  if (was_running) Charge(job);
  bool goes_on = was_running && !MustMakeWay(job);
  Withdraw(job);
  Unreserve(job);
  job.demand = demand;
  job.size_class = RunQueue::SizeClassOf(std::max(demand.seconds, job.used_seconds / kOverrun));
  const bool steps_back =
      was_running && demand.offer != nullptr && Fits(job) && ShouldLetOthersCatchUp(queue_, job);
  if (job.arrival == 0 || steps_back) job.arrival = ++arrivals_;
  goes_on = goes_on && !steps_back && Fits(job) && demand.workers <= free_workers_ &&
            (demand.offer == nullptr || !demand.offer->is_delayed());
  absl::Status status;
  if (goes_on) {
    Grant(job);
  } else {
    ReturnWorker(job);
    status = CatchExceptions([&] { return Enqueue(job); });
    if (!status.ok()) Withdraw(job);
  }
  Dispatch();
  ABSL_RETURN_IF_ERROR(status);
  ABSL_RETURN_IF_ERROR(Wait(job, poll, lock));
  job.start_by = Clock::time_point::max();
  if (job.state != State::kRunning || job.worker != nullptr) return absl::OkStatus();
  if (!idle_.empty()) {
    job.worker = std::move(idle_.back().worker);
    idle_.pop_back();
    return absl::OkStatus();
  }
  // Paused jobs have the others.
  lock.unlock();
  ABSL_ASSIGN_OR_RETURN(job.worker, Worker::Create(platform_, device_));
  return absl::OkStatus();
}

absl::StatusOr<int> WorkerPool::Yield(Job& job, bool has_allocated, Poll poll, double& paused) {
  Lock lock(mutex_);
  Charge(job);
  if (has_allocated) unallocated_bytes_ -= std::exchange(job.unallocated_bytes, 0);
  // A device's steps are only queued, so a pause between them would not free it.
  if (device_.info().is_host() && MustMakeWay(job)) {
    Withdraw(job);
    job.size_class = std::max(job.size_class, RunQueue::SizeClassOf(job.used_seconds / kOverrun));
    queue_.Push(job);
    job.state = State::kPaused;
    Dispatch();
    const Stopwatch watch;
    ABSL_RETURN_IF_ERROR(Wait(job, poll, lock));
    paused += watch.seconds();
  }
  return ThreadsOf(job);
}

void WorkerPool::Dismiss(Job& leader, Job& follower) {
  const std::scoped_lock lock(mutex_);
  std::erase(leader.followers, &follower);
  follower.state = State::kIdle;
  follower.changed.notify_one();
}

void WorkerPool::EndBatch(Job& leader) {
  const std::scoped_lock lock(mutex_);
  if (leader.state == State::kRunning) Charge(leader);
  DismissAll(leader);
}

void WorkerPool::DismissAll(Job& leader) {
  const auto depart = [&](const Job* job) {
    const BatchOffer* const offer = job->demand.offer;
    if (leader.state != State::kRunning || offer == nullptr || !offer->recurs) return;
    const Clock::time_point now = Clock::now();
    TryTo([&] { cohorts_.Depart(*offer, now - leader.started, now); });
  };
  depart(&leader);
  std::ranges::for_each(leader.followers, depart);
  for (Job* const follower : leader.followers) {
    follower->state = State::kIdle;
    follower->changed.notify_one();
  }
  leader.followers.clear();
  leader.demand.offer = nullptr;
}

void WorkerPool::Release(Job& job, bool is_last) {
  const std::scoped_lock lock(mutex_);
  if (job.state == State::kRunning) Charge(job);
  DismissAll(job);
  Withdraw(job);
  Unreserve(job);
  ReturnWorker(job);
  job.demand = {};
  TryTo([this] { Dispatch(); });
  if (!is_last || job.urgent) return;
  ++completions_;
  last_duration_ =
      std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(job.used_seconds));
  completed_.notify_all();
}

absl::Status WorkerPool::Enqueue(Job& job) {
  const BatchOffer* const offer = job.demand.offer;
  if (offer != nullptr) {
    ABSL_RETURN_IF_ERROR(CheckBatchQueue(queue_, delayed_, job));
  }
  if (offer == nullptr || !offer->is_delayed()) {
    queue_.Push(job);
    job.state = State::kQueued;
    return absl::OkStatus();
  }
  const std::chrono::duration<double> delay(offer->settings->max_delay_seconds);
  job.due = offer->recurs ? cohorts_.Arrive(job, running_, Clock::now())
                          : Clock::now() + std::chrono::duration_cast<Clock::duration>(delay);
  delayed_.push_back(&job);
  job.state = State::kDelayed;
  EndDelays(*offer);
  return absl::OkStatus();
}

void WorkerPool::EndDelays(const BatchOffer& offer) {
  while (true) {
    const std::vector<Job*> batch = offer.recurs
                                        ? cohorts_.Ready(delayed_, running_, offer, Clock::now())
                                        : ReadyBatch(delayed_, offer, Clock::now());
    if (batch.empty()) return;
    for (Job* const job : batch) {
      queue_.Push(*job);
      std::erase(delayed_, job);
      job->state = State::kQueued;
    }
  }
}

absl::Status WorkerPool::Wait(Job& job, Poll poll, Lock& lock) {
  const auto is_over = [&] { return job.state == State::kRunning || job.state == State::kIdle; };
  if (is_over()) return absl::OkStatus();
  absl::Status status;
  while (status.ok()) {
    Clock::time_point wake =
        Clock::now() + kPollInterval * (1 + queue_.waiting() / kWaitersPerInterval);
    if (job.state == State::kDelayed) wake = std::min(wake, job.due);
    if (job.state != State::kFollowing) wake = std::min(wake, job.start_by);
    if (job.changed.wait_until(lock, wake, is_over)) break;
    lock.unlock();
    // An exception must not unwind this frame, because another thread may be running the job.
    TryTo(poll);
    lock.lock();
    TryTo([&] {
      if (!is_over() && job.state != State::kFollowing) {
        status = job.CheckWanted();
        status.Update(CheckInTime(job));
        if (!status.ok()) Withdraw(job);
      }
      if (job.state == State::kDelayed) EndDelays(*job.demand.offer);
      if (!status.ok() || free_workers_ > 0) Dispatch();
    });
  }
  return status;
}

void WorkerPool::Dispatch() {
  for (Job* job = nullptr; free_workers_ > 0 && (job = Next()) != nullptr;) {
    if (job->demand.workers > free_workers_) break;
    Grant(*job);
  }
  busy_ = free_workers_ == 0 || queue_.waiting() > 0;
  ++epoch_;
}

// While the first job waits for memory, only those pass it that take next to none or will free
// some.
Job* WorkerPool::Next() const {
  const auto next = [this](const auto& eligible) {
    return static_cast<Job*>(queue_.Next(
        [&](const RunQueue::Entry& entry) { return eligible(static_cast<const Job&>(entry)); }));
  };
  Job* const first = next([](const Job& /*job*/) { return true; });
  if (first == nullptr || Fits(*first)) return first;
  const size_t tiny = platform_.allocator().limit_bytes() / kSmallShare / options_.workers;
  return next(
      [&](const Job& job) { return job.state == State::kPaused || job.demand.bytes <= tiny; });
}

// The other half of the free memory is for outputs, and for the requests that arrive meanwhile.
size_t WorkerPool::RoomForRuns() const {
  size_t room = platform_.allocator().free_bytes();
  for (const IdleWorker& idle : idle_) room += idle.worker->host_arena_bytes();
  return (room - std::min(room, unallocated_bytes_)) / 2;
}

// A job that does not fit would evict plans or fail, although it might succeed after the others.
bool WorkerPool::Fits(const Job& job) const {
  return job.state == State::kPaused ||
         reserved_bytes_ <= platform_.allocator().limit_bytes() / kSmallShare ||
         job.demand.bytes <= RoomForRuns();
}

bool WorkerPool::MustMakeWay(const Job& job) const {
  const Job* const next = job.may_pause ? Next() : nullptr;
  if (next == nullptr) return false;
  return queue_.Outranks(*next, job,
                         std::clamp(next->demand.seconds, kMinSliceSeconds, kMaxSliceSeconds));
}

void WorkerPool::Grant(Job& job) {
  queue_.Start(job);
  const bool resumes = job.state == State::kPaused;
  if (job.state != State::kIdle) queue_.Erase(job);
  job.state = State::kRunning;
  job.charged_until = Clock::now();
  free_workers_ -= job.demand.workers;
  if (!running_.empty()) job.had_company = running_.front()->had_company = true;
  running_.push_back(&job);
  job.changed.notify_one();
  if (resumes) {
    job.had_company = true;
    return;
  }
  job.started = job.charged_until;
  job.had_company |= reserved_bytes_ > 0;
  job.reserved_bytes = job.demand.bytes;
  if (job.demand.offer != nullptr) TryTo([&] { AddFollowers(job); });
  job.unallocated_bytes = job.reserved_bytes;
  reserved_bytes_ += job.reserved_bytes;
  unallocated_bytes_ += job.unallocated_bytes;
}

void WorkerPool::AddFollowers(Job& leader) {
  leader.followers = ChooseFollowers(queue_, leader, RoomForRuns(), free_workers_);
  for (Job* const follower : leader.followers) {
    queue_.Erase(*follower);
    follower->state = State::kFollowing;
    leader.reserved_bytes += follower->demand.bytes;
    leader.had_company = true;
  }
}

void WorkerPool::Charge(Job& job) {
  const Clock::time_point now = Clock::now();
  const double seconds = std::chrono::duration<double>(now - job.charged_until).count();
  job.charged_until = now;
  queue_.Charge(job, seconds * job.demand.workers);
  job.used_seconds += seconds / static_cast<double>(1 + job.followers.size());
}

// Takes the job off its worker or out of the queue.
void WorkerPool::Withdraw(Job& job) {
  const State state = std::exchange(job.state, State::kIdle);
  if (state == State::kDelayed) std::erase(delayed_, &job);
  if (state == State::kQueued || state == State::kPaused) queue_.Erase(job);
  if (state != State::kRunning) return;
  queue_.Stop(job);
  std::erase(running_, &job);
  free_workers_ += job.demand.workers;
}

void WorkerPool::Unreserve(Job& job) {
  reserved_bytes_ -= std::exchange(job.reserved_bytes, 0);
  unallocated_bytes_ -= std::exchange(job.unallocated_bytes, 0);
}

void WorkerPool::ReturnWorker(Job& job) {
  if (job.worker == nullptr) return;
  idle_.push_back({std::move(job.worker), Clock::now()});
  if (std::ssize(idle_) > options_.workers) idle_.erase(idle_.begin());
}

int WorkerPool::ThreadsOf(const Job& job) const {
  if (!options_.shared_threads) return INT_MAX;
  const int jobs = static_cast<int>(running_.size());
  const int rank = static_cast<int>(std::ranges::find(running_, &job) - running_.begin());
  return std::max(*options_.shared_threads / jobs + (rank < *options_.shared_threads % jobs), 1);
}

WorkerPool::Load WorkerPool::load() const {
  const Admission::Counts counts = admission_.counts();
  const std::scoped_lock lock(mutex_);
  Load load{.arrivals = counts.arrivals};
  for (const Job* const job : running_) {
    if (job->urgent) continue;
    ++load.batches;
    load.running += 1 + job->followers.size();
  }
  load.queued = counts.admitted - std::min(counts.admitted, load.running);
  return load;
}

std::optional<WorkerPool::Clock::duration> WorkerPool::AwaitCompletion(Clock::duration timeout) {
  Lock lock(mutex_);
  const uint64_t before = completions_;
  if (!completed_.wait_for(lock, timeout, [&] { return completions_ != before; })) {
    return std::nullopt;
  }
  return last_duration_;
}

bool WorkerPool::FreeIdleArenas(Clock::duration idle_for, size_t min_bytes) {
  const std::scoped_lock lock(mutex_);
  bool freed = false;
  for (const auto& [worker, since] : idle_) {
    if (worker->host_arena_bytes() < min_bytes || Clock::now() - since < idle_for) continue;
    worker->FreeHostArena();
    freed = true;
  }
  return freed;
}

}  // namespace opserve
