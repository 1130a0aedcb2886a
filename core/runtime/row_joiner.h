#ifndef OPSERVE_CORE_RUNTIME_ROW_JOINER_H_
#define OPSERVE_CORE_RUNTIME_ROW_JOINER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/compiler/joined_steps.h"
#include "core/runtime/worker.h"

namespace opserve {

// A run of a plan in a batch.
struct JoiningRun {
  // The joinable step that comes next.
  const JoinableStep& pending() const { return joinable.steps[next_joinable]; }
  const Step& pending_step() const { return plan.steps[pending().index]; }
  size_t joinable_left() const { return joinable.steps.size() - next_joinable; }

  const Plan& plan;
  const JoinableSteps& joinable;
  std::unique_ptr<PlanRun> run;  // Null once it has failed, and the references may then dangle.
  size_t next_joinable = 0;
};

using JoinedTacticChooser = absl::FunctionRef<std::shared_ptr<const JoinedKernels::Choice>(
    const Plan&, const JoinableStep&, int64_t rows)>;

// Runs the pending steps of a group of runs as one step. The rows of each operand must then lie
// side by side. Where it can, it has the runs keep them there in the first place, and otherwise it
// copies them. It serves one batch, on one thread.
class RowJoiner {
 public:
  // Runs whose pending steps can be joined.
  using Group = std::span<JoiningRun* const>;

  RowJoiner(Worker& worker, JoinedTacticChooser choose) : worker_(worker), choose_(choose) {}

  // Call it before the runs compute the inputs of their pending steps.
  absl::Status PlaceInputs(Group group);

  // Call it when they have reached those steps. If no kernel can join them, they stay pending.
  absl::Status Join(Group group);

  // The time that went into choosing and preparing kernels, which later batches find ready.
  double planning_seconds() const { return planning_seconds_; }

 private:
  // Each run's rows are padded to a multiple, so that a kernel never mixes those of two runs.
  struct Choice {
    std::shared_ptr<const JoinedKernels::Choice>
        tactic;  // Null if the padding would cost too much.
    int64_t multiple;
  };

  // One of the worker's blocks.
  struct Block {
    std::byte* data = nullptr;
    size_t row_bytes = 0;
    int64_t multiple = 0;
    // The runs that keep a storage in it, each with the last step that needs that.
    std::vector<std::pair<const JoiningRun*, size_t>> users;
    bool is_temporary = false;  // The step that is being joined needs it.
  };

  // An input of the pending steps, or their output.
  struct Operand {
    StorageId In(const JoiningRun& run) const;

    std::optional<size_t> input;
    size_t row_bytes;
  };

  Choice Choose(Group group);
  absl::Status RunJoined(Group group, int64_t multiple, const Kernel& kernel);
  // Returns a block that nothing needs. The pointer lasts until the next call.
  absl::StatusOr<Block*> FreeBlock(size_t bytes);
  absl::StatusOr<std::byte*> Temporary(size_t bytes);
  // Moves the operand's storages into one block, if all of them can move and have yet to be
  // written.
  absl::Status Place(Group group, const Operand& operand, int64_t multiple);
  // Returns the block in which the operand's storages lie side by side, or else a temporary one.
  absl::StatusOr<std::byte*> Joined(Group group, const Operand& operand, int64_t multiple);
  absl::Status Gather(Group group, const Operand& operand, int64_t multiple, std::byte* target);

  Worker& worker_;
  const JoinedTacticChooser choose_;
  std::vector<Block> blocks_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
  double planning_seconds_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_ROW_JOINER_H_
