#ifndef OPSERVE_CORE_RUNTIME_WORKER_POOL_H_
#define OPSERVE_CORE_RUNTIME_WORKER_POOL_H_

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/runtime/worker.h"

namespace opserve {

// A device's fixed threads, behind a bounded first-come, first-served queue.
class WorkerPool {
 public:
  struct Load {
    size_t queued = 0;
    size_t running = 0;
  };

  static absl::StatusOr<std::unique_ptr<WorkerPool>> Start(const Platform& platform, Device& device,
                                                           int workers, size_t max_queue);

  // No call to Execute may be in progress.
  ~WorkerPool();

  // Waits until a worker has done `work`, calling `poll` every few milliseconds meanwhile. Work
  // that is cancelled while queued never starts, and a full queue refuses at once.
  absl::Status Execute(absl::FunctionRef<absl::Status(Worker&)> work,
                       const Cancellation& cancellation, absl::FunctionRef<void()> poll);

  Load load() const;

 private:
  struct Job;

  explicit WorkerPool(size_t max_queue) : max_queue_(max_queue) {}

  void Serve(Worker& worker);

  const size_t max_queue_;
  mutable std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::deque<Job*> queue_;
  size_t running_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_WORKER_POOL_H_
