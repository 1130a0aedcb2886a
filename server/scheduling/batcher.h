#ifndef OPSERVE_SERVER_SCHEDULING_BATCHER_H_
#define OPSERVE_SERVER_SCHEDULING_BATCHER_H_

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "server/scheduling/batch_rows.h"
#include "server/scheduling/scheduler.h"

namespace opserve {

// Joins one model's waiting requests into batches. It has no thread of its own: the thread of a
// batch's oldest request, the leader, runs the batch. Thread-safe.
class Batcher final : public Scheduler {
 public:
  // `unbatched` runs the requests that cannot join a batch, and those whose batch has failed.
  Batcher(Engine& engine, HostAllocator& allocator, BatchingOptions options,
          std::shared_ptr<Scheduler> unbatched)
      : engine_(engine),
        allocator_(allocator),
        options_(std::move(options)),
        unbatched_(std::move(unbatched)) {}

  absl::StatusOr<ScheduledResult> Run(const Model& model, const NamedTensors& feeds,
                                      const RunOptions& options, RunControl& control) override;

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  struct Member;
  using Batch = std::vector<std::shared_ptr<Member>>;
  class RunningBatch;

  // Returns nothing if the request must run alone, for example because its batch has failed and
  // another request may be the cause.
  std::optional<absl::StatusOr<ScheduledResult>> RunInBatch(const Model& model,
                                                            BatchableRequest request,
                                                            const RunOptions& options,
                                                            RunControl& control);

  // Waits in the queue. Returns the batch if the member is to lead one. Otherwise returns an empty
  // batch, once the member has been answered, refused or cancelled, or its batch has failed.
  Batch Await(const std::shared_ptr<Member>& member, RunControl& control);
  // The batch that `first` would lead, or none if it should wait for more.
  Batch SelectBatch(const Member& first, Clock::time_point now) const;
  // Starts the batches that are ready, as far as there are workers for them.
  void StartReady();
  void FormBatches();
  absl::StatusOr<std::vector<RunResult>> RunTogether(const Model& model, const Batch& batch,
                                                     const RunOptions& options,
                                                     RunControl& control);

  Engine& engine_;
  HostAllocator& allocator_;
  const BatchingOptions options_;
  const std::shared_ptr<Scheduler> unbatched_;
  std::atomic<bool> outputs_keep_rows_ = true;  // False once an output could not be split.
  std::mutex mutex_;
  std::list<std::shared_ptr<Member>> waiting_;
  int running_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_SCHEDULING_BATCHER_H_
