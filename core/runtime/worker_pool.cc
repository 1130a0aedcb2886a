#include "core/runtime/worker_pool.h"

#include <chrono>
#include <future>
#include <optional>
#include <utility>

#include "core/base/exceptions.h"

namespace opserve {
namespace {

// Each poll takes a core from the compute threads for a moment.
constexpr std::chrono::milliseconds kPollInterval(25);

}  // namespace

struct WorkerPool::Job {
  absl::FunctionRef<absl::Status(Worker&)> work;
  const Cancellation& cancellation;
  std::optional<absl::Status> result;
  std::condition_variable finished;
};

absl::StatusOr<std::unique_ptr<WorkerPool>> WorkerPool::Start(const Platform& platform,
                                                              Device& device, int workers,
                                                              size_t max_queue) {
  std::unique_ptr<WorkerPool> pool(new WorkerPool(max_queue));
  for (int i = 0; i < workers; ++i) {
    std::promise<absl::Status> promise;
    std::future<absl::Status> started = promise.get_future();
    pool->threads_.emplace_back(
        [&platform, &device, pool = pool.get(), promise = std::move(promise)]() mutable {
          const absl::StatusOr<std::unique_ptr<Worker>> worker = Worker::Create(platform, device);
          promise.set_value(worker.status());
          if (worker.ok()) pool->Serve(**worker);
        });
    ABSL_RETURN_IF_ERROR(WithContext(started.get(), "device " + device.info().name()));
  }
  return pool;
}

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  work_arrived_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

absl::Status WorkerPool::Execute(absl::FunctionRef<absl::Status(Worker&)> work,
                                 const Cancellation& cancellation, absl::FunctionRef<void()> poll) {
  Job job{work, cancellation};
  std::unique_lock lock(mutex_);
  if (queue_.size() + running_ >= threads_.size() + max_queue_) {
    return ResourceExhausted("the queue is full at ", max_queue_, " requests (--max-queue)");
  }
  queue_.push_back(&job);
  work_arrived_.notify_one();
  while (true) {
    job.finished.wait_for(lock, kPollInterval, [&] { return job.result.has_value(); });
    if (job.result) return *job.result;
    lock.unlock();
    poll();
    lock.lock();
    if (absl::Status status = cancellation.Check(); !status.ok() && std::erase(queue_, &job) > 0) {
      return status;
    }
  }
}

void WorkerPool::Serve(Worker& worker) {
  std::unique_lock lock(mutex_);
  while (true) {
    work_arrived_.wait(lock, [this] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    Job& job = *queue_.front();
    queue_.pop_front();
    ++running_;
    lock.unlock();
    absl::Status status = job.cancellation.Check();
    if (status.ok()) status = CatchExceptions([&] { return job.work(worker); });
    lock.lock();
    --running_;
    job.result = std::move(status);
    job.finished.notify_one();
  }
}

WorkerPool::Load WorkerPool::load() const {
  const std::scoped_lock lock(mutex_);
  return {queue_.size(), running_};
}

}  // namespace opserve
