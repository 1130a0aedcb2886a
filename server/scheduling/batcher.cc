#include "server/scheduling/batcher.h"

#include <algorithm>
#include <condition_variable>

#include "core/base/exceptions.h"
#include "core/base/fault_points.h"
#include "core/base/status.h"
#include "spdlog/spdlog.h"

namespace opserve {
namespace {

constexpr std::chrono::milliseconds kPollInterval(25);

}  // namespace

struct Batcher::Member {
  BatchableRequest request;
  Clock::time_point arrival;
  Clock::time_point due;  // When it stops waiting for more requests.
  WorkerPool::Ticket admission;
  std::condition_variable changed;
  Batch batch_to_run;
  bool started = false;
  bool finished = false;
  std::atomic<bool> cancelled = false;
  std::optional<absl::StatusOr<ScheduledResult>> answer;
};

// Marks a batch as running. Its destructor wakes the members and starts the next batch, even after
// an error.
class Batcher::RunningBatch {
 public:
  RunningBatch(Batcher& scheduler, const Batch& batch) : batcher_(scheduler), batch_(batch) {}
  RunningBatch(const RunningBatch&) = delete;
  RunningBatch& operator=(const RunningBatch&) = delete;

  ~RunningBatch() {
    const std::scoped_lock lock(batcher_.mutex_);
    --batcher_.running_;
    // Start the next batch before waking the members, whose threads compete for the cores.
    batcher_.StartReady();
    for (const std::shared_ptr<Member>& member : batch_) {
      member->finished = true;
      member->changed.notify_one();
    }
  }

 private:
  Batcher& batcher_;
  const Batch& batch_;
};

absl::StatusOr<ScheduledResult> Batcher::Run(const Model& model, const NamedTensors& feeds,
                                             const RunOptions& options, RunControl& control) {
  std::optional<BatchableRequest> request = AsBatchable(model, feeds, options);
  const int64_t rows = request ? request->rows : 1;
  if (request) {
    if (auto answer = RunInBatch(model, *std::move(request), options, control))
      return *std::move(answer);
  }
  ABSL_ASSIGN_OR_RETURN(ScheduledResult alone, unbatched_->Run(model, feeds, options, control));
  alone.rows = alone.batch_rows = rows;
  return alone;
}

std::optional<absl::StatusOr<ScheduledResult>> Batcher::RunInBatch(const Model& model,
                                                                   BatchableRequest request,
                                                                   const RunOptions& options,
                                                                   RunControl& control) {
  if (request.rows > options_.max_batch_size || !outputs_keep_rows_) return std::nullopt;
  const auto self = std::make_shared<Member>(std::move(request), Clock::now());
  self->due = self->arrival + std::chrono::duration_cast<Clock::duration>(
                                  std::chrono::duration<double>(options_.max_delay_seconds));
  ABSL_ASSIGN_OR_RETURN(self->admission, engine_.Admit(model, options));
  const Batch batch = Await(self, control);
  if (batch.empty())
    return self->cancelled ? control.cancellation.Check() : std::move(self->answer);

  const RunningBatch running(*this, batch);
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<RunResult>> results =
      CatchExceptions([&] { return RunTogether(model, batch, options, control); });
  self->admission.reset();
  if (!results.ok()) {
    if (batch.size() == 1) return results.status();
    return std::nullopt;
  }
  int64_t rows = 0;
  for (const std::shared_ptr<Member>& member : batch) rows += member->request.rows;
  for (size_t i = 0; i < batch.size(); ++i) {
    RunResult& result = (*results)[i];
    result.queue_seconds += std::chrono::duration<double>(start - batch[i]->arrival).count();
    batch[i]->answer = ScheduledResult{std::move(result), batch[i]->request.rows, rows, i == 0};
  }
  return std::move(self->answer);
}

Batcher::Batch Batcher::Await(const std::shared_ptr<Member>& member, RunControl& control) {
  Lock lock(mutex_);
  if (options_.max_queue_size > 0 && waiting_.size() >= options_.max_queue_size) {
    member->answer = ResourceExhausted("the model's queue is full at ", options_.max_queue_size,
                                       " requests (max_queue_size of its batching)");
    return {};
  }
  waiting_.push_back(member);
  const auto is_resolved = [&] { return member->finished || !member->batch_to_run.empty(); };
  while (true) {
    if (!member->started) StartReady();
    const Clock::time_point now = Clock::now();
    const Clock::time_point poll = now + kPollInterval;
    if (member->changed.wait_until(lock, member->due > now ? std::min(member->due, poll) : poll,
                                   is_resolved)) {
      return std::move(member->batch_to_run);
    }
    lock.unlock();
    control.poll();
    lock.lock();
    if (is_resolved()) return std::move(member->batch_to_run);
    if (!control.cancellation.Check().ok()) {
      member->cancelled = true;
      waiting_.remove(member);
      return {};
    }
  }
}

Batcher::Batch Batcher::SelectBatch(const Member& first, Clock::time_point now) const {
  Batch batch;
  int64_t rows = 0;
  size_t preferred = 0;
  bool full = false;
  for (const std::shared_ptr<Member>& member : waiting_) {
    if (member->request.batch_key != first.request.batch_key) continue;
    full = rows + member->request.rows > options_.max_batch_size;
    if (full) break;
    rows += member->request.rows;
    batch.push_back(member);
    if (std::ranges::count(options_.preferred_batch_sizes, rows) > 0) preferred = batch.size();
  }
  if (rows == options_.max_batch_size) return batch;
  if (preferred > 0) batch.resize(preferred);
  if (preferred == 0 && !full && now < first.due) batch.clear();
  return batch;
}

void Batcher::StartReady() {
  // If memory runs out here, a waiting member's next poll forms the batch.
  CatchExceptions([this] {
    FormBatches();
    return absl::OkStatus();
  }).IgnoreError();
}

void Batcher::FormBatches() {
  const Clock::time_point now = Clock::now();
  std::vector<std::string_view> unready;
  for (auto first = waiting_.begin();
       first != waiting_.end() && running_ < engine_.config().workers;) {
    const std::string& batch_key = (*first)->request.batch_key;
    const bool seen = std::ranges::find(unready, batch_key) != unready.end();
    Batch batch = seen ? Batch() : SelectBatch(**first, now);
    if (batch.empty()) {
      if (!seen) unready.push_back(batch_key);
      ++first;
      continue;
    }
    Member& leader = *batch.front();
    for (const std::shared_ptr<Member>& member : batch) {
      member->started = true;
      // The whole batch uses the leader's place in the device's queue.
      if (member.get() != &leader) member->admission.reset();
    }
    waiting_.remove_if([](const std::shared_ptr<Member>& member) { return member->started; });
    leader.batch_to_run = std::move(batch);
    leader.changed.notify_one();
    ++running_;
    first = waiting_.begin();
  }
}

absl::StatusOr<std::vector<RunResult>> Batcher::RunTogether(const Model& model, const Batch& batch,
                                                            const RunOptions& options,
                                                            RunControl& control) {
  PausePoint("batch");
  std::vector<const BatchableRequest*> requests;
  for (const std::shared_ptr<Member>& member : batch) requests.push_back(&member->request);
  NamedTensors feeds = requests[0]->feeds;
  if (batch.size() > 1) {
    ABSL_ASSIGN_OR_RETURN(feeds, StackRows(requests, allocator_));
  }
  RunControl shared;
  shared.admitted = true;
  shared.poll = [&] {
    control.poll();
    batch[0]->cancelled = !control.cancellation.Check().ok();
    if (std::ranges::all_of(batch, [](const auto& member) { return member->cancelled.load(); })) {
      shared.cancellation.Cancel();
    }
  };
  shared.poll();
  absl::StatusOr<RunResult> whole = engine_.Run(model, feeds, options, shared);
  if (absl::IsCancelled(whole.status())) {
    ABSL_RETURN_IF_ERROR(control.cancellation.Check());
  }
  ABSL_RETURN_IF_ERROR(whole.status());
  engine_.RecordShapes(model, feeds, options);
  if (batch.size() == 1) return std::vector<RunResult>{*std::move(whole)};

  absl::StatusOr<std::vector<NamedTensors>> parts = SplitRows(whole->outputs, requests);
  if (!parts.ok() && outputs_keep_rows_.exchange(false)) {
    spdlog::warn("model {} is no longer batched: {}", model.handle(), parts.status().message());
  }
  ABSL_RETURN_IF_ERROR(parts.status());
  whole->outputs.clear();
  std::vector<RunResult> results(batch.size(), *whole);
  for (size_t i = 0; i < results.size(); ++i) results[i].outputs = std::move((*parts)[i]);
  return results;
}

}  // namespace opserve
