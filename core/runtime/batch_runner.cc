#include "core/runtime/batch_runner.h"

#include <algorithm>
#include <list>
#include <utility>

#include "core/base/exceptions.h"
#include "core/base/fault_points.h"
#include "core/base/numbers.h"
#include "core/base/stopwatch.h"

namespace opserve {
namespace {

// Padding may add this fraction of the rows.
constexpr int64_t kRowsPerPaddingRow = 16;

struct Participant {
  // The joinable step at which it has stopped.
  const JoinableStep& pending() const { return member.joinable.steps[next_joinable]; }
  const Step& pending_step() const { return member.plan.steps[pending().index]; }
  size_t joinable_left() const { return member.joinable.steps.size() - next_joinable; }

  BatchMember& member;
  Job* job;  // Null for the leader.
  const Cancellation& cancellation;
  std::optional<PlanRun> run;
  size_t next_joinable = 0;
  bool failed = false;
};

using Group = std::span<Participant* const>;

int64_t RowsOf(Group group, int64_t multiple) {
  int64_t rows = 0;
  for (const Participant* const one : group) rows += RoundUp(one->pending().rows, multiple);
  return rows;
}

class BatchRunner {
 public:
  BatchRunner(WorkerLease& lease, BatchMember& leader, const Cancellation& cancellation,
              JoinedKernelSource kernels)
      : lease_(lease),
        worker_(lease.worker()),
        on_host_(worker_.site().device.info().is_host()),
        kernels_(kernels),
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
      if (one.failed) continue;
      one.member.outputs = one.run->TakeOutputs();
      one.member.record = std::exchange(record_, {record_.requests, record_.rows, false});
      one.member.seconds = watch_.seconds() - (lease_.queue_seconds() - waited_);
    }
    return absl::OkStatus();
  }

 private:
  absl::Status RunSteps() {
    ABSL_RETURN_IF_ERROR(Start());
    std::vector<Participant*> group;
    while (true) {
      Participant* furthest_behind = nullptr;
      for (Participant& one : all_) {
        ABSL_RETURN_IF_ERROR(Advance(one));
        if (one.failed || one.joinable_left() == 0) continue;
        if (furthest_behind == nullptr || one.joinable_left() > furthest_behind->joinable_left()) {
          furthest_behind = &one;
        }
      }
      if (furthest_behind == nullptr) return absl::OkStatus();
      group.clear();
      for (Participant& one : all_) {
        if (!one.failed && one.joinable_left() > 0 &&
            one.pending().CanJoin(furthest_behind->pending())) {
          group.push_back(&one);
        }
      }
      ABSL_RETURN_IF_ERROR(Join(group));
      for (Participant* const one : group) ++one->next_joinable;
    }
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
      ABSL_RETURN_IF_ERROR(one.run.emplace(plan, resources).Start(one.member.feeds));
      resources.host_arena += RoundUp(plan.host_arena_bytes, kAlignment);
      resources.device_arena += RoundUp(plan.device_arena_bytes, kAlignment);
    }
    return absl::OkStatus();
  }

  // Runs a request's own steps, up to its next joinable one or to the end.
  absl::Status Advance(Participant& one) {
    if (one.failed) return absl::OkStatus();
    const size_t end =
        one.joinable_left() == 0 ? one.member.plan.steps.size() : one.pending().index;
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
    one.failed = true;
    one.run.reset();
    one.member.outputs = std::move(own);
    if (one.job != nullptr) lease_.Dismiss(*one.job);
    return absl::OkStatus();
  }

  // Runs the group's pending steps as one, if a kernel can. Otherwise Advance runs each of them.
  absl::Status Join(Group group) {
    if (group.size() < 2) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(lease_.Yield());
    const Participant& first = *group.front();
    // A tactic that mixes rows must never mix those of two requests, so pad each to a whole group.
    for (int64_t multiple = 1;;) {
      const int64_t rows = RowsOf(group, multiple);
      ABSL_ASSIGN_OR_RETURN(const auto entry, kernels_(first.member.plan, first.pending(), rows));
      if (entry->kernel == nullptr) return absl::OkStatus();
      const int64_t mixed = entry->candidate.tactic.mixed_rows;
      const auto is_whole = [&](const Participant* one) {
        return RoundUp(one->pending().rows, multiple) % mixed == 0;
      };
      if (std::ranges::all_of(group, is_whole)) return RunJoined(group, multiple, *entry->kernel);
      multiple *= mixed;
      const int64_t real_rows = RowsOf(group, 1);
      if ((RowsOf(group, multiple) - real_rows) * kRowsPerPaddingRow > real_rows) break;
    }
    ABSL_RETURN_IF_ERROR(Join(group.first(group.size() / 2)));
    return Join(group.subspan(group.size() / 2));
  }

  absl::Status RunJoined(Group group, int64_t multiple, const Kernel& kernel) {
    const Participant& first = *group.front();
    const JoinableStep::Form& form = *first.pending().form;
    const int64_t rows = RowsOf(group, multiple);
    const auto size_of = [rows](size_t row_bytes) { return RoundUp(rows * row_bytes, kAlignment); };
    size_t bytes = size_of(form.output_row_bytes) + kernel.scratch_bytes();
    for (const size_t row_bytes : form.input_row_bytes) bytes += size_of(row_bytes);
    ABSL_ASSIGN_OR_RETURN(std::byte * next, worker_.Staging(bytes));

    absl::InlinedVector<const void*, 8> inputs;
    for (size_t i = 0; i < form.input_row_bytes.size(); ++i) {
      if (form.input_row_bytes[i] == 0) {
        inputs.push_back(first.run->address(first.pending_step().inputs[i]));
        continue;
      }
      ABSL_RETURN_IF_ERROR(Gather(group, i, multiple, next));
      inputs.push_back(std::exchange(next, next + size_of(form.input_row_bytes[i])));
    }
    void* const output = next;
    Stream& stream = worker_.site().stream;
    PausePoint("join");
    ABSL_RETURN_IF_ERROR(
        kernel.Run({inputs, {&output, 1}, next + size_of(form.output_row_bytes), stream}));
    for (Participant* const one : group) {
      const int64_t own_rows = one->pending().rows;
      std::byte* const target = one->run->address(one->pending_step().outputs[0]);
      ABSL_RETURN_IF_ERROR(one->run->ReplaceStep(
          [&] { return stream.Copy(next, target, own_rows * form.output_row_bytes); }));
      next += RoundUp(own_rows, multiple) * form.output_row_bytes;
    }
    return absl::OkStatus();
  }

  // Copies the rows of one input. A request's padding repeats its own last row.
  absl::Status Gather(Group group, size_t input, int64_t multiple, std::byte* target) {
    Stream& stream = worker_.site().stream;
    for (const Participant* const one : group) {
      const int64_t rows = one->pending().rows;
      const size_t row_bytes = one->pending().form->input_row_bytes[input];
      const std::byte* const source = one->run->address(one->pending_step().inputs[input]);
      ABSL_RETURN_IF_ERROR(stream.Copy(source, target, rows * row_bytes));
      target += rows * row_bytes;
      for (int64_t row = rows; row % multiple != 0; ++row, target += row_bytes) {
        ABSL_RETURN_IF_ERROR(stream.Copy(source + (rows - 1) * row_bytes, target, row_bytes));
      }
    }
    return absl::OkStatus();
  }

  WorkerLease& lease_;
  Worker& worker_;
  const bool on_host_;
  const JoinedKernelSource kernels_;
  const Stopwatch watch_;
  const double waited_;
  std::list<Participant> all_;
  BatchRecord record_;
};

}  // namespace

void RunBatch(WorkerLease& lease, BatchMember& leader, const Cancellation& cancellation,
              JoinedKernelSource kernels) {
  PausePoint("batch");
  CatchExceptions([&] {
    return BatchRunner(lease, leader, cancellation, kernels).Run();
  }).IgnoreError();
  lease.EndBatch();
}

}  // namespace opserve
