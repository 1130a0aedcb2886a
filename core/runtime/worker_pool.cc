#include "core/runtime/worker_pool.h"

#include <algorithm>
#include <future>
#include <optional>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/stopwatch.h"

namespace opserve {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// Each poll takes a core from the compute threads for a moment.
constexpr milliseconds kPollInterval(25);
// The pool counts as idle after this long. A shorter gap is probably a client between two calls.
constexpr milliseconds kIdleAfter(20);
// A background slot is a fraction of the request before it, so it delays the next one little.
constexpr int kRequestToSlotRatio = 6;
constexpr microseconds kMinSlot(50);
constexpr milliseconds kMaxSlot(5);
// Most bursts of requests end soon, and the idle time after them is free. So the slots' share
// starts at nothing, and is whole only once the pool has been busy for this long.
constexpr std::chrono::duration<double> kFullShareAfter(60);
constexpr std::chrono::seconds kArenaIdleTimeout(5);
// Without spare places, a flood of requests for one model would shut out all others.
constexpr size_t kQueueToSpareRatio = 8;

}  // namespace

struct WorkerPool::Job {
  Work work;
  const Cancellation& cancellation;
  uint64_t flow = 0;
  std::optional<absl::Status> result;
  std::condition_variable finished;
};

absl::StatusOr<std::unique_ptr<WorkerPool>> WorkerPool::Start(const Platform& platform,
                                                              Device& device, Options options) {
  std::unique_ptr<WorkerPool> pool(new WorkerPool(options));
  for (int i = 0; i < options.workers; ++i) {
    std::promise<absl::Status> promise;
    std::future<absl::Status> started = promise.get_future();
    pool->threads_.emplace_back(
        [&platform, &device, pool = pool.get(), promise = std::move(promise)]() mutable {
          const absl::StatusOr<std::unique_ptr<Worker>> worker = Worker::Create(platform, device);
          promise.set_value(worker.status());
          if (worker.ok()) pool->WorkerLoop(**worker);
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

absl::StatusOr<WorkerPool::Ticket> WorkerPool::Admit(uint64_t flow) {
  {
    const std::scoped_lock lock(mutex_);
    const size_t spare =
        admitted_by_flow_.contains(flow) ? 0 : options_.max_queue / kQueueToSpareRatio;
    if (admitted_ >= threads_.size() + options_.max_queue + spare) {
      return ResourceExhausted("the queue is full at ", options_.max_queue,
                               " requests (--max-queue)");
    }
    if (const Clock::time_point now = Clock::now(); admitted_ == 0 && now >= idle_from_) {
      busy_from_ = now;
    }
    ++admitted_by_flow_[flow];
    ++admitted_;
    ++arrivals_;
  }
  return Ticket(this, [flow](WorkerPool* pool) {
    const std::scoped_lock lock(pool->mutex_);
    const auto count = pool->admitted_by_flow_.find(flow);
    if (--count->second == 0) pool->admitted_by_flow_.erase(count);
    pool->idle_from_ = Clock::now() + kIdleAfter;
    if (--pool->admitted_ == 0 && !pool->background_.empty()) pool->work_arrived_.notify_one();
  });
}

WorkerPool::Ticket WorkerPool::RequestBackgroundSlots() {
  {
    const std::scoped_lock lock(mutex_);
    ++slot_requests_;
  }
  return {this, [](WorkerPool* pool) {
            const std::scoped_lock lock(pool->mutex_);
            --pool->slot_requests_;
          }};
}

absl::Status WorkerPool::Execute(Work work, const Cancellation& cancellation,
                                 absl::FunctionRef<void()> poll, uint64_t flow) {
  return EnqueueAndWait(requests_, {work, cancellation, flow}, poll);
}

absl::Status WorkerPool::ExecuteInBackground(Work work, const Cancellation& cancellation,
                                             absl::FunctionRef<void()> poll) {
  return EnqueueAndWait(background_, {work, cancellation}, poll);
}

absl::Status WorkerPool::EnqueueAndWait(Queue& queue, Job job, absl::FunctionRef<void()> poll) {
  Lock lock(mutex_);
  queue.Push(job.flow, &job);
  // Unlock before notifying. The worker that wakes may preempt this thread, and needs the lock.
  lock.unlock();
  work_arrived_.notify_one();
  if (&queue == &background_) background_work_arrived_.notify_one();
  lock.lock();
  while (true) {
    job.finished.wait_for(lock, kPollInterval, [&] { return job.result.has_value(); });
    if (job.result) return *job.result;
    lock.unlock();
    // An exception must not unwind this frame, because a worker may be using `job`.
    CatchExceptions([&] {
      poll();
      return absl::OkStatus();
    }).IgnoreError();
    lock.lock();
    if (absl::Status status = job.cancellation.Check();
        !status.ok() && queue.Erase(job.flow, &job)) {
      return status;
    }
  }
}

void WorkerPool::WorkerLoop(Worker& worker) {
  Lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point start = Clock::now();
    if (!requests_.empty()) {
      ++running_;
      RunNext(requests_, worker, lock);
      --running_;
      RunBackgroundSlot(Clock::now() - start, worker, lock);
    } else if (background_.empty() || admitted_ > 0) {
      WaitForWork(worker, lock);
    } else if (const Clock::time_point idle_from = idle_from_; start < idle_from) {
      work_arrived_.wait_until(lock, idle_from);
    } else {
      RunNext(background_, worker, lock);
    }
  }
}

void WorkerPool::WaitForWork(Worker& worker, Lock& lock) {
  if (!worker.has_large_arena()) {
    work_arrived_.wait(lock);
  } else if (work_arrived_.wait_for(lock, kArenaIdleTimeout) == std::cv_status::timeout) {
    worker.FreeHostArena();
  }
}

void WorkerPool::RunNext(Queue& queue, Worker& worker, Lock& lock) {
  Job& job = *queue.Pop();
  lock.unlock();
  const Stopwatch watch;
  absl::Status status = job.cancellation.Check();
  if (status.ok()) status = CatchExceptions([&] { return job.work(worker); });
  lock.lock();
  queue.Charge(job.flow, watch.seconds());
  job.result = std::move(status);
  job.finished.notify_one();
}

void WorkerPool::RunBackgroundSlot(Clock::duration last_request, Worker& worker, Lock& lock) {
  const Clock::time_point start = Clock::now();
  if (slot_requests_ == 0 || in_slot_) return;
  const double share =
      options_.background_share * std::min(1.0, (start - busy_from_) / kFullShareAfter);
  if ((start - last_slot_start_) * share <= last_slot_length_) return;
  in_slot_ = true;
  const Clock::time_point end =
      start + std::clamp<Clock::duration>(last_request / kRequestToSlotRatio, kMinSlot, kMaxSlot);
  // Even an empty slot helps, since it frees a core for the thread that prepares the next job.
  while (background_work_arrived_.wait_until(lock, end, [this] { return !background_.empty(); })) {
    RunNext(background_, worker, lock);
    if (Clock::now() >= end) break;
  }
  in_slot_ = false;
  last_slot_start_ = start;
  last_slot_length_ = Clock::now() - start;
}

WorkerPool::Load WorkerPool::load() const {
  const std::scoped_lock lock(mutex_);
  return {admitted_ - std::min(admitted_, running_), running_, arrivals_};
}

}  // namespace opserve
