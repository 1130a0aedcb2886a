#ifndef OPSERVE_CORE_RUNTIME_PLAN_DISPATCH_H_
#define OPSERVE_CORE_RUNTIME_PLAN_DISPATCH_H_

#include <optional>
#include <span>
#include <vector>

#include "core/runtime/planner.h"
#include "core/runtime/request.h"
#include "core/runtime/worker_lease.h"

namespace opserve {

// The size of a request along its inputs' first axis, which is what a user's batching settings
// count.
struct RequestRows {
  static RequestRows Of(const Model& model, const NamedTensors& feeds);

  int64_t count = 1;
  // Whether the user's delay applies: the inputs agree on their rows, which the model leaves free,
  // and none of them replaces a constant.
  bool may_wait = false;
};

// Runs one request's plans when their turn comes: alone, or in a batch with the other requests that
// are waiting. Only the request's thread may use it.
class PlanDispatcher {
 public:
  struct Options {
    const BatchingOptions& settings;
    RequestRows rows;
    bool may_batch = false;
    bool recurs = false;  // As in Scheduling.
  };

  PlanDispatcher(Planner& planner, WorkerLease& lease, const Cancellation& cancellation,
                 const Options& options)
      : planner_(planner),
        lease_(lease),
        cancellation_(cancellation),
        options_(options),
        record_{.rows = options.rows.count} {}

  // If `step_seconds` is given, each step is timed.
  absl::StatusOr<std::vector<Tensor>> Run(const CachedPlan& cached, const PlanInputs& inputs,
                                          Floats* step_seconds);

  const BatchRecord& record() const { return record_; }
  bool replayed() const { return replayed_; }

  // The time for which the request has waited without being computed.
  double queue_seconds() const { return lease_.queue_seconds() - following_seconds_; }

 private:
  std::optional<BatchOffer> OfferFor(const CachedPlan& cached);
  // Returns nothing if the plan has yet to run alone.
  std::optional<absl::StatusOr<std::vector<Tensor>>> RunOffered(const CachedPlan& cached,
                                                                const PlanInputs& inputs,
                                                                BatchOffer offer);
  absl::StatusOr<std::vector<Tensor>> RunOnWorker(const Plan& plan, const PlanInputs& inputs,
                                                  Floats* step_seconds);

  Planner& planner_;
  WorkerLease& lease_;
  const Cancellation& cancellation_;
  const Options options_;
  bool has_offered_ = false;
  bool replayed_ = false;
  BatchRecord record_;
  double following_seconds_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLAN_DISPATCH_H_
