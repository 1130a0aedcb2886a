#include "core/runtime/plan_dispatch.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/autotune/batch_sizer.h"
#include "core/base/fault_points.h"
#include "core/base/thread_time.h"
#include "core/runtime/batch_runner.h"

namespace opserve {
namespace {

// A batch makes each of its requests wait for the others. That pays only if reading the weights
// takes at least this share of a run.
constexpr double kMinWeightShare = 0.02;
// Waiting for other callers pays only if reading the weights takes longer than a round trip.
constexpr double kMinWaitSeconds = 0.002;

Demand DemandOf(const Plan& plan, BatchOffer* offer = nullptr) {
  return {.seconds = plan.record.seconds,
          .bytes = plan.host_arena_bytes + plan.result_bytes,
          .offer = offer};
}

BatchSizer::Key SizerKeyOf(const CachedPlan& cached) {
  return {cached.recipe.options.device->info().fingerprint, cached.recipe.key.segment()};
}

}  // namespace

RequestRows RequestRows::Of(const Model& model, const NamedTensors& feeds) {
  RequestRows rows{.count = 0, .may_wait = !model.HasFixedRows()};
  for (const auto& [name, tensor] : feeds) {
    const ValueId id = model.FindSource(name);
    if (id != kNoValue && model.graph().values[id].constant) {
      rows.may_wait = false;
      continue;
    }
    const int64_t own = tensor.type().rank() == 0 ? 0 : tensor.type().shape[0];
    if (own == 0 || (rows.count > 0 && own != rows.count)) return {};
    rows.count = own;
  }
  return rows.count == 0 ? RequestRows() : rows;
}

absl::StatusOr<std::vector<Tensor>> PlanDispatcher::Run(const CachedPlan& cached,
                                                        const PlanInputs& inputs,
                                                        Floats* step_seconds) {
  if (const std::optional<BatchOffer> offer = OfferFor(cached)) {
    if (auto outputs = RunOffered(cached, inputs, *offer)) return *std::move(outputs);
  }
  ABSL_RETURN_IF_ERROR(lease_.Acquire(DemandOf(cached.plan)));
  return RunOnWorker(cached.plan, inputs, step_seconds);
}

std::optional<BatchOffer> PlanDispatcher::OfferFor(const CachedPlan& cached) {
  if (!options_.may_batch) return std::nullopt;
  const BatchingOptions& settings = options_.settings;
  BatchOffer offer{.key = cached.recipe.key.segment(), .settings = &settings};
  if (settings.enabled()) {
    offer.size = options_.rows.count;
    offer.max_size = settings.max_batch_size;
    offer.first_of_request = !std::exchange(has_offered_, true);
    offer.may_wait =
        offer.first_of_request && options_.rows.may_wait && settings.max_delay_seconds > 0;
    return offer;
  }
  // A batch on another device would give up the replay of recorded steps.
  const DeviceInfo& device = cached.recipe.options.device->info();
  if (!device.is_host() || !(options_.recurs || lease_.pool().is_busy())) return std::nullopt;
  const JoinableSteps& joinable = cached.joinable();
  if (joinable.steps.empty() ||
      static_cast<double>(joinable.weight_bytes) <
          kMinWeightShare * cached.plan.record.seconds * device.bytes_per_second) {
    return std::nullopt;
  }
  offer.size = joinable.weight_uses;
  const double reading = static_cast<double>(joinable.weight_bytes) / device.bytes_per_second;
  offer.recurs =
      options_.recurs && reading > kMinWaitSeconds && offer.size < BatchOffer::kCheapUses;
  offer.max_size =
      cached.recipe.options.tuned && !offer.recurs
          ? cached.plan.graph->batch_sizer->Limit(planner_.tuning_state().cache, SizerKeyOf(cached))
          : BatchSizer::kDefaultLimit;
  return offer;
}

std::optional<absl::StatusOr<std::vector<Tensor>>> PlanDispatcher::RunOffered(
    const CachedPlan& cached, const PlanInputs& inputs, BatchOffer offer) {
  BatchMember member{cached.plan, cached.joinable(), inputs, options_.rows.count};
  offer.member = &member;
  // The pool must not keep the offer's address, whatever happens.
  const absl::Cleanup end_batch = [this] { lease_.EndBatch(); };
  if (absl::Status status = lease_.Acquire(DemandOf(cached.plan, &offer)); !status.ok()) {
    return status;
  }
  if (!lease_.held()) {
    following_seconds_ += member.seconds;
  } else {
    PausePoint("batch");
    // The time on the clock would count against large batches whatever other threads do meanwhile,
    // such as sending the answers of the batch before.
    const double seconds_before = ThreadSeconds();
    const int threads = TeamShares();
    int64_t size = offer.size;
    for (const Job* const follower : lease_.followers()) size += follower->demand.offer->size;
    const int64_t requests = 1 + std::ssize(lease_.followers());
    if (requests == 1) {
      member.outputs = RunOnWorker(cached.plan, inputs, nullptr);
    } else {
      RunBatch(lease_, member, cancellation_,
               [&](const Plan& plan, const JoinableStep& step, int64_t rows) {
                 return planner_.ChooseJoined(cached.recipe.options, lease_.worker(), plan, step,
                                              rows);
               });
    }
    // Only a run that the default limit would have made a batch tells the limits apart. A device's
    // batches always have the user's limits, so this is the CPU.
    const bool is_sample = !offer.settings->enabled() && !offer.recurs && offer.next_size > 0 &&
                           offer.size + offer.next_size <= BatchSizer::kDefaultLimit &&
                           TeamShares() == threads;
    if (is_sample && cached.recipe.options.tuned && member.outputs && member.outputs->ok()) {
      cached.plan.graph->batch_sizer->Record(
          planner_.tuning_state().cache, SizerKeyOf(cached), offer.max_size, size,
          threads * std::max(ThreadSeconds() - seconds_before - member.planning_seconds, 0.0));
    }
  }
  if (member.record.requests > record_.requests) record_ = member.record;
  return std::move(member.outputs);
}

absl::StatusOr<std::vector<Tensor>> PlanDispatcher::RunOnWorker(const Plan& plan,
                                                                const PlanInputs& inputs,
                                                                Floats* step_seconds) {
  Worker& worker = lease_.worker();
  auto outputs = worker.Run(plan, inputs, [this] { return lease_.Yield(); }, step_seconds);
  replayed_ |= step_seconds == nullptr && worker.has_replayed();
  return outputs;
}

}  // namespace opserve
