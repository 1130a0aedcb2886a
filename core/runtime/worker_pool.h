#ifndef OPSERVE_CORE_RUNTIME_WORKER_POOL_H_
#define OPSERVE_CORE_RUNTIME_WORKER_POOL_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/runtime/fair_queue.h"
#include "core/runtime/worker.h"

namespace opserve {

// A device's fixed worker threads, behind a bounded queue. The queue shares their time equally
// among flows, such as models. Background work runs when the workers are idle, and in short slots
// between requests. Thread-safe.
class WorkerPool {
 public:
  using Work = absl::FunctionRef<absl::Status(Worker&)>;
  // Holds a reservation until its last copy is destroyed.
  using Ticket = std::shared_ptr<void>;

  struct Options {
    int workers;
    size_t max_queue;
    double background_share;  // The share of the time for background slots under steady load.
  };

  struct Load {
    size_t queued = 0;  // Requests that are admitted, but not on a worker.
    size_t running = 0;
    uint64_t arrivals = 0;  // Requests admitted since the start.
  };

  static absl::StatusOr<std::unique_ptr<WorkerPool>> Start(const Platform& platform, Device& device,
                                                           Options options);

  // Joins the workers. No ticket may be alive, and no call in progress.
  ~WorkerPool();

  // Reserves a place for a request, or returns RESOURCE_EXHAUSTED at once if the queue is full. A
  // few spare places beyond the limit are kept for flows that have no request in the queue.
  absl::StatusOr<Ticket> Admit(uint64_t flow = 0);

  // Waits until a worker has done the `work` of an admitted request, calling `poll` every few
  // milliseconds meanwhile. Work that is cancelled while queued never starts.
  absl::Status Execute(Work work, const Cancellation& cancellation, absl::FunctionRef<void()> poll,
                       uint64_t flow = 0);

  // While the ticket is held, workers pause between requests to leave slots for background work.
  Ticket RequestBackgroundSlots();

  // Like Execute, but the work runs only when the workers are idle or in a background slot.
  absl::Status ExecuteInBackground(Work work, const Cancellation& cancellation,
                                   absl::FunctionRef<void()> poll);

  Load load() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  struct Job;
  using Queue = FairQueue<Job*>;

  explicit WorkerPool(Options options) : options_(options) {}

  absl::Status EnqueueAndWait(Queue& queue, Job job, absl::FunctionRef<void()> poll);
  void WorkerLoop(Worker& worker);
  void WaitForWork(Worker& worker, Lock& lock);
  void RunNext(Queue& queue, Worker& worker, Lock& lock);
  void RunBackgroundSlot(Clock::duration last_request, Worker& worker, Lock& lock);

  const Options options_;
  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable background_work_arrived_;
  Queue requests_;
  Queue background_;
  size_t admitted_ = 0;
  absl::flat_hash_map<uint64_t, size_t> admitted_by_flow_;
  size_t running_ = 0;
  uint64_t arrivals_ = 0;
  int slot_requests_ = 0;
  Clock::time_point idle_from_;
  Clock::time_point busy_from_;
  Clock::time_point last_slot_start_;
  Clock::duration last_slot_length_{};
  bool in_slot_ = false;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

using WorkerPools = std::map<const Device*, std::unique_ptr<WorkerPool>>;

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_WORKER_POOL_H_
