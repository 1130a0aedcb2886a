#ifndef OPSERVE_SERVER_SCHEDULING_BATCHER_H_
#define OPSERVE_SERVER_SCHEDULING_BATCHER_H_

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/runtime/engine.h"
#include "server/scheduling/batch_rows.h"
#include "server/scheduling/batching_options.h"

namespace opserve {

struct BatchedResult {
  RunResult result;
  int64_t batch_rows = 0;
  bool counts_batch = true;  // True for one request of each batch.
};

// Runs one model's waiting requests together. It has no thread: a batch is run by the call of its
// oldest request. Thread-safe.
class Batcher {
 public:
  Batcher(Engine& engine, BatchingOptions options)
      : engine_(engine), options_(std::move(options)) {}

  // Nothing if the caller must run the request alone: its batch has failed, perhaps for another
  // request's fault.
  std::optional<absl::StatusOr<BatchedResult>> Run(const Model& model, BatchableRequest request,
                                                   const RunOptions& options,
                                                   HostAllocator& allocator, RunControl& control);

  const BatchingOptions& options() const { return options_; }

 private:
  using Clock = std::chrono::steady_clock;
  using Lock = std::unique_lock<std::mutex>;
  struct Member;
  using Batch = std::vector<std::shared_ptr<Member>>;
  class RunningBatch;

  // Returns with the member's batch if it is to run one, and otherwise with its answer set.
  Batch Await(const std::shared_ptr<Member>& member, RunControl& control);
  // The batch that `first` would lead, or none if it should wait for more.
  Batch SelectBatch(const Member& first, Clock::time_point now) const;
  // Starts the batches that are ready, as far as there are workers for them.
  void StartReady();
  void FormBatches();
  absl::StatusOr<std::vector<RunResult>> RunTogether(const Model& model, const Batch& batch,
                                                     const RunOptions& options,
                                                     HostAllocator& allocator, RunControl& control);

  Engine& engine_;
  const BatchingOptions options_;
  std::atomic<bool> outputs_keep_rows_ = true;  // Until an output shows otherwise.
  std::mutex mutex_;
  std::list<std::shared_ptr<Member>> waiting_;
  int running_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_SERVER_SCHEDULING_BATCHER_H_
