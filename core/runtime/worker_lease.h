#ifndef OPSERVE_CORE_RUNTIME_WORKER_LEASE_H_
#define OPSERVE_CORE_RUNTIME_WORKER_LEASE_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>

#include "core/kernel/parallel.h"
#include "core/runtime/worker_pool.h"

namespace opserve {

// One request's claim on a device's workers. It holds none at first, and may take and give up one
// many times without losing its place in the order of arrival. Only one thread may use it.
class WorkerLease {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    uint64_t model = 0;  // Requests with the same number share one model's part of the time.
    uint64_t priority = 0;
    Clock::time_point start_by = Clock::time_point::max();
    bool urgent = false;         // See RunQueue::Entry.
    bool deterministic = false;  // See Team::fixed_shares.
  };

  // `poll` is called every few milliseconds, and must outlive the lease.
  WorkerLease(WorkerPool& pool, const Cancellation& cancellation, const std::function<void()>& poll,
              const Options& options);
  WorkerLease(const WorkerLease&) = delete;
  WorkerLease& operator=(const WorkerLease&) = delete;
  ~WorkerLease();

  // Waits for a worker, or keeps the one that it has if it is still this request's turn. With an
  // offer, it may instead return without one, after another request has run the plan in its batch.
  // The offer must live until the next call of Acquire, EndBatch or Release.
  absl::Status Acquire(Demand demand = {});

  // Call it between two steps. It pauses if another request should go first, and adapts the number
  // of threads. Returns an error if the request, and every other in its batch, is cancelled.
  absl::Status Yield();

  void Release();

  // From now on it waits until no other request has a worker or an arena, and never pauses.
  void RunAlone();

  bool held() const { return held_; }
  Worker& worker() const { return *job_.worker; }
  WorkerPool& pool() const { return pool_; }

  // The other requests of the batch that this one has to run.
  std::span<Job* const> followers() const { return job_.followers; }
  // Lets one of them, or all that are left, go on in their own threads.
  void Dismiss(Job& follower) { pool_.Dismiss(job_, follower); }
  void EndBatch();

  double queue_seconds() const { return queue_seconds_; }
  // Whether other requests have held a worker or an arena at the same time. Call Release first.
  bool had_company() const { return job_.had_company; }

 private:
  absl::Status Consult(bool has_allocated);

  WorkerPool& pool_;
  const std::function<void()>& poll_;
  const bool deterministic_;
  const Team outer_team_;
  Job job_;
  bool held_ = false;
  bool alone_ = false;
  uint64_t epoch_ = 0;
  Clock::time_point next_consultation_;
  Clock::time_point next_poll_;
  double queue_seconds_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_WORKER_LEASE_H_
