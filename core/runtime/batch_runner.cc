#include "core/runtime/batch_runner.h"

#include <algorithm>
#include <list>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"

namespace opserve {
namespace {

struct Participant : JoiningRun {
  Participant(BatchMember& member, Job* job, const Cancellation& cancellation)
      : JoiningRun{member.plan, member.joinable},
        member(member),
        job(job),
        cancellation(cancellation) {}

  BatchMember& member;
  Job* job;  // Null for the leader.
  const Cancellation& cancellation;
};

class BatchRunner {
 public:
  BatchRunner(WorkerLease& lease, BatchMember& leader, const Cancellation& cancellation,
              JoinedTacticChooser choose)
      : lease_(lease),
        worker_(lease.worker()),
        on_host_(worker_.site().device.info().is_host()),
        joiner_(worker_, choose),
        waited_(lease.queue_seconds()) {
    all_.emplace_back(leader, nullptr, cancellation);
    for (Job* const job : lease.followers()) {
      all_.emplace_back(*job->demand.offer->member, job, job->cancellation);
    }
  }

  // After an error, the requests that have no result yet must run alone.
  absl::Status Run() {
    absl::Status status = CatchExceptions([this] { return RunSteps(); });
    status.Update(worker_.End());
    ABSL_RETURN_IF_ERROR(status);
    for (Participant& one : all_) {
      if (!one.run) continue;
      one.member.outputs = one.run->TakeOutputs();
      one.member.record = std::exchange(record_, {record_.requests, record_.rows, false});
      one.member.planning_seconds = joiner_.planning_seconds();
      one.member.seconds = watch_.seconds() - (lease_.queue_seconds() - waited_);
    }
    return absl::OkStatus();
  }

 private:
  using Group = std::vector<JoiningRun*>;

  absl::Status RunSteps() {
    ABSL_RETURN_IF_ERROR(Start());
    for (Group group = NextGroup(); !group.empty(); group = NextGroup()) {
      ABSL_RETURN_IF_ERROR(joiner_.PlaceInputs(group));
      for (JoiningRun* const one : group) {
        ABSL_RETURN_IF_ERROR(Advance(static_cast<Participant&>(*one), one->pending().index));
      }
      std::erase_if(group, [](const JoiningRun* one) { return !one->run; });
      ABSL_RETURN_IF_ERROR(lease_.Yield());
      ABSL_RETURN_IF_ERROR(joiner_.Join(group));
      for (JoiningRun* const one : group) ++one->next_joinable;
    }
    for (Participant& one : all_) {
      ABSL_RETURN_IF_ERROR(one.run ? Advance(one, one.plan.steps.size()) : absl::OkStatus());
    }
    return absl::OkStatus();
  }

  // The request with the most joinable steps left, and those that can join its next one. So plans
  // that differ in some steps fall into step again.
  Group NextGroup() {
    const auto left = [](const Participant& one) { return one.run ? one.joinable_left() : 0; };
    const Participant& furthest_behind = *std::ranges::max_element(all_, {}, left);
    Group group;
    for (Participant& one : all_) {
      if (left(one) > 0 && one.pending().CanJoin(furthest_behind.pending())) group.push_back(&one);
    }
    return group;
  }

  // Gives each request its own part of the arenas.
  absl::Status Start() {
    size_t host_bytes = 0;
    size_t device_bytes = 0;
    record_ = {std::ssize(all_), 0, true};
    for (const Participant& one : all_) {
      host_bytes += RoundUp(one.member.plan.host_arena_bytes, kAlignment);
      device_bytes += RoundUp(one.member.plan.device_arena_bytes, kAlignment);
      record_.rows += one.member.rows;
    }
    ABSL_ASSIGN_OR_RETURN(PlanRun::Resources resources, worker_.Begin(host_bytes, device_bytes));
    for (Participant& one : all_) {
      const Plan& plan = one.member.plan;
      one.run = std::make_unique<PlanRun>(plan, resources);
      ABSL_RETURN_IF_ERROR(one.run->Start(one.member.inputs));
      resources.host_arena += RoundUp(plan.host_arena_bytes, kAlignment);
      resources.device_arena += RoundUp(plan.device_arena_bytes, kAlignment);
    }
    return absl::OkStatus();
  }

  // Runs a request's own steps, up to number `end`.
  absl::Status Advance(Participant& one, size_t end) {
    absl::Status of_batch;
    absl::Status own = one.run->RunUntil(end, [&] {
      of_batch = lease_.Yield();
      return of_batch.ok() ? one.cancellation.Check() : of_batch;
    });
    ABSL_RETURN_IF_ERROR(of_batch);
    if (own.ok()) own = one.cancellation.Check();
    if (own.ok()) return own;
    // A device reports errors late, so this one may be another request's.
    if (!on_host_ && one.cancellation.Check().ok()) return own;
    ABSL_RETURN_IF_ERROR(worker_.site().stream.Synchronize());
    one.run.reset();
    one.member.outputs = std::move(own);
    if (one.job != nullptr) lease_.Dismiss(*one.job);
    return absl::OkStatus();
  }

  WorkerLease& lease_;
  Worker& worker_;
  const bool on_host_;
  RowJoiner joiner_;
  const Stopwatch watch_;
  const double waited_;
  std::list<Participant> all_;
  BatchRecord record_;
};

}  // namespace

void RunBatch(WorkerLease& lease, BatchMember& leader, const Cancellation& cancellation,
              JoinedTacticChooser choose) {
  CatchExceptions([&] {
    return BatchRunner(lease, leader, cancellation, choose).Run();
  }).IgnoreError();
  lease.EndBatch();
}

}  // namespace opserve
