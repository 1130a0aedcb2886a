#ifndef OPSERVE_CORE_RUNTIME_WORKER_POOL_H_
#define OPSERVE_CORE_RUNTIME_WORKER_POOL_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/runtime/admission.h"
#include "core/runtime/cohorts.h"
#include "core/runtime/job.h"
#include "core/runtime/spare_workers.h"
#include "core/runtime/worker.h"

namespace opserve {

// Schedules one device. It has no threads: a request computes on its own thread, for as long as a
// WorkerLease gives it one of the device's workers. The pool decides who gets a worker, who must
// pause between two steps, who runs in one batch, and how many threads each may use. Thread-safe.
class WorkerPool {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    int workers = 1;
    // If set, the running requests divide this many threads among them. Otherwise each has as many
    // as the device gives a stream.
    std::optional<int> shared_threads;
    size_t max_queue = 1024;
  };

  struct Load {
    size_t queued = 0;   // Requests that are admitted, but not being computed.
    size_t running = 0;  // Requests that are being computed.
    size_t batches = 0;  // The threads that compute them.
    uint64_t arrivals = 0;
  };

  static absl::StatusOr<std::unique_ptr<WorkerPool>> Start(const Platform& platform, Device& device,
                                                           Options options);

  Device& device() const { return device_; }
  Admission& admission() { return admission_; }
  SpareWorkers& spares() { return spares_; }
  int workers() const { return options_.workers; }
  // How many workers a timed run needs, to have the threads that a lone request has.
  int timing_workers() const { return options_.shared_threads ? options_.workers : 1; }

  Load load() const;

  // Whether a request that asks for a worker now may have to wait. It takes no lock.
  bool is_busy() const { return busy_; }

  // Waits for a request to end, and returns how long it computed. Returns nothing after `timeout`.
  std::optional<Clock::duration> AwaitCompletion(Clock::duration timeout);

  // Frees the arenas of workers that have been idle this long. Returns whether any was freed.
  bool FreeIdleArenas(Clock::duration idle_for = {}, size_t min_bytes = 1);

 private:
  friend class WorkerLease;
  using Lock = std::unique_lock<std::mutex>;
  using Poll = absl::FunctionRef<void()>;

  struct IdleWorker {
    std::unique_ptr<Worker> worker;
    Clock::time_point since;
  };

  WorkerPool(const Platform& platform, Device& device, Options options);

  // These five are for WorkerLease, which describes them. Yield adds any pause to `paused`.
  absl::Status Acquire(Job& job, const Demand& demand, Poll poll);
  absl::StatusOr<int> Yield(Job& job, bool has_allocated, Poll poll, double& paused);
  void Dismiss(Job& leader, Job& follower);
  void EndBatch(Job& leader);
  void Release(Job& job, bool is_last);

  // The rest require the lock.
  absl::Status Enqueue(Job& job);
  void EndDelays(const BatchOffer& offer);
  absl::Status Wait(Job& job, Poll poll, Lock& lock);
  void Dispatch();
  Job* Next() const;
  size_t RoomForRuns() const;
  bool Fits(const Job& job) const;
  bool MustMakeWay(const Job& job) const;
  void Grant(Job& job);
  void AddFollowers(Job& leader);
  void DismissAll(Job& leader);
  void Charge(Job& job);
  void Withdraw(Job& job);
  void Unreserve(Job& job);
  void ReturnWorker(Job& job);
  int ThreadsOf(const Job& job) const;

  const Platform& platform_;
  Device& device_;
  const Options options_;
  Admission admission_;
  SpareWorkers spares_;
  // Grows when a running job may have to pause or to change its threads.
  std::atomic<uint64_t> epoch_ = 0;
  std::atomic<bool> busy_ = false;

  mutable std::mutex mutex_;
  RunQueue queue_;
  std::vector<Job*> delayed_;
  Cohorts cohorts_;
  std::vector<Job*> running_;
  std::vector<IdleWorker> idle_;  // The most recently used is last, and is used next.
  int free_workers_;
  uint64_t arrivals_ = 0;
  size_t reserved_bytes_ = 0;
  size_t unallocated_bytes_ = 0;
  std::condition_variable completed_;
  uint64_t completions_ = 0;
  Clock::duration last_duration_{};
};

using WorkerPools = std::map<const Device*, std::unique_ptr<WorkerPool>>;

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_WORKER_POOL_H_
