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
// A shorter gap is most likely that between a client's calls.
constexpr milliseconds kIdleAfter(20);
// A break is a fraction of the request before it, so that it adds little to the next one's time.
constexpr int kRequestOverBreak = 6;
constexpr microseconds kShortestBreak(50);
constexpr milliseconds kLongestBreak(5);
constexpr std::chrono::seconds kArenaIdleLife(5);
// Without spare places, a flood of requests for one model would shut out all others.
constexpr size_t kQueueOverSpare = 8;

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

absl::StatusOr<WorkerPool::Ticket> WorkerPool::Admit(uint64_t flow) {
  {
    const std::scoped_lock lock(mutex_);
    const size_t spare =
        admitted_by_flow_.contains(flow) ? 0 : options_.max_queue / kQueueOverSpare;
    if (admitted_ >= threads_.size() + options_.max_queue + spare) {
      return ResourceExhausted("the queue is full at ", options_.max_queue,
                               " requests (--max-queue)");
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

WorkerPool::Ticket WorkerPool::AnnounceBackgroundWork() {
  {
    const std::scoped_lock lock(mutex_);
    ++announcements_;
  }
  return {this, [](WorkerPool* pool) {
            const std::scoped_lock lock(pool->mutex_);
            --pool->announcements_;
          }};
}

absl::Status WorkerPool::Execute(Work work, const Cancellation& cancellation,
                                 absl::FunctionRef<void()> poll, uint64_t flow) {
  return Await(requests_, {work, cancellation, flow}, poll);
}

absl::Status WorkerPool::ExecuteInBackground(Work work, const Cancellation& cancellation,
                                             absl::FunctionRef<void()> poll) {
  return Await(background_, {work, cancellation}, poll);
}

absl::Status WorkerPool::Await(Queue& queue, Job job, absl::FunctionRef<void()> poll) {
  Lock lock(mutex_);
  queue.Push(job.flow, &job);
  // The worker that wakes may take this thread's core, which must not be holding the lock then.
  lock.unlock();
  work_arrived_.notify_one();
  if (&queue == &background_) background_work_arrived_.notify_one();
  lock.lock();
  while (true) {
    job.finished.wait_for(lock, kPollInterval, [&] { return job.result.has_value(); });
    if (job.result) return *job.result;
    lock.unlock();
    // The job must outlive its worker's use of it.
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

void WorkerPool::Serve(Worker& worker) {
  Lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point start = Clock::now();
    if (!requests_.empty()) {
      ++running_;
      RunNext(requests_, worker, lock);
      --running_;
      TakeBreak(Clock::now() - start, worker, lock);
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
  } else if (work_arrived_.wait_for(lock, kArenaIdleLife) == std::cv_status::timeout) {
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

void WorkerPool::TakeBreak(Clock::duration last_request, Worker& worker, Lock& lock) {
  const Clock::time_point start = Clock::now();
  if (announcements_ == 0 || options_.break_share <= 0 || start < next_break_) return;
  next_break_ = Clock::time_point::max();
  const Clock::time_point end =
      start +
      std::clamp<Clock::duration>(last_request / kRequestOverBreak, kShortestBreak, kLongestBreak);
  // Even an empty break helps: it leaves a core to the thread that prepares the next piece.
  while (background_work_arrived_.wait_until(lock, end, [this] { return !background_.empty(); })) {
    RunNext(background_, worker, lock);
    if (Clock::now() >= end) break;
  }
  next_break_ = start + std::chrono::duration_cast<Clock::duration>((Clock::now() - start) /
                                                                    options_.break_share);
}

WorkerPool::Load WorkerPool::load() const {
  const std::scoped_lock lock(mutex_);
  return {admitted_ - std::min(admitted_, running_), running_, arrivals_};
}

}  // namespace opserve
