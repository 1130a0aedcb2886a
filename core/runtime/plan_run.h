#ifndef OPSERVE_CORE_RUNTIME_PLAN_RUN_H_
#define OPSERVE_CORE_RUNTIME_PLAN_RUN_H_

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/compiler/plan.h"
#include "core/runtime/step_checker.h"

namespace opserve {

class CudaGraphCache;

// What one run of a plan is given.
struct PlanInputs {
  std::span<const Tensor> feeds;
  // The positions of the outputs that are a sequence's next state, and so may stay on the device.
  std::span<const size_t> kept_outputs;
};

// One run of a plan: where its values are, and which step comes next. Not thread-safe.
class PlanRun {
 public:
  // Called before each step, or each group of a device's steps. An error ends the run.
  using BetweenSteps = absl::FunctionRef<absl::Status()>;

  struct Resources {
    Device& host;
    Device& device;
    HostAllocator& allocator;
    Stream& host_stream;
    Stream& device_stream;
    std::byte* host_arena;
    std::byte* device_arena;
  };

  PlanRun(const Plan& plan, const Resources& resources) : plan_(plan), resources_(resources) {}
  PlanRun(const PlanRun&) = delete;
  PlanRun& operator=(const PlanRun&) = delete;

  // Allocates the outputs. Call it first.
  absl::Status Start(const PlanInputs& inputs);

  // Queues the steps before number `end`. The device may still be busy on return. `graphs` may
  // replay recorded steps, and is only for a whole plan at the start of the worker's arena.
  absl::Status RunUntil(size_t end, BetweenSteps between, CudaGraphCache* graphs = nullptr);

  // Runs all steps again from the first, and waits for each to time it.
  absl::Status TimeSteps(BetweenSteps between, Floats& seconds);

  // Lets `write_outputs` stand in for the next step. It may be called more than once.
  absl::Status ReplaceStep(absl::FunctionRef<absl::Status()> write_outputs);

  // Keeps a storage that no step has written yet at another address.
  void Move(StorageId id, std::byte* address) { addresses_[id] = address; }

  size_t next_step() const { return next_step_; }
  std::byte* address(StorageId id) const { return id == kNoStorage ? nullptr : addresses_[id]; }
  std::vector<Tensor> TakeOutputs() { return std::move(outputs_); }

 private:
  absl::Status PlaceFeeds(std::span<const Tensor> feeds);
  absl::StatusOr<Buffer> AllocateResult(StorageId id, bool is_kept);
  absl::Status Transfer(const Step& step);
  absl::StatusOr<double> TimeNextStep();
  absl::Status Enqueue(const Step& step);
  Stream& StreamOf(const Step& step) const;

  const Plan& plan_;
  const Resources resources_;
  std::vector<std::byte*> addresses_;
  absl::flat_hash_map<StorageId, Tensor> feeds_;
  // The feeds and results that are in the device's memory, each with the bytes that it has already.
  absl::flat_hash_map<StorageId, size_t> on_device_;
  std::vector<Tensor> outputs_;
  std::optional<StepChecker> checker_;  // With --check-memory.
  size_t next_step_ = 0;
  bool host_memory_busy_ = false;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLAN_RUN_H_
