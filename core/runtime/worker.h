#ifndef OPSERVE_CORE_RUNTIME_WORKER_H_
#define OPSERVE_CORE_RUNTIME_WORKER_H_

#include <memory>
#include <span>
#include <vector>

#include "core/autotune/tactic_runner.h"
#include "core/kernel/platform.h"
#include "core/runtime/plan_run.h"

namespace opserve {

// Runs plans on a device, with streams and arenas that it keeps between runs. One thread at a time
// may use it.
class Worker {
 public:
  // Also prepares the calling thread for work on the device.
  static absl::StatusOr<std::unique_ptr<Worker>> Create(const Platform& platform, Device& device);

  ~Worker();

  // Prepares the calling thread, if another has created the worker.
  void AttachThread();

  ExecutionSite site() const { return {device_, *device_stream_}; }
  ExecutionSite host() const { return {platform_.host(), *host_stream_}; }

  // Runs the plan and returns its outputs. The device is idle on return, even after an error. If
  // `step_seconds` is given, each step is waited for and timed.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan, const PlanInputs& inputs,
                                          PlanRun::BetweenSteps between, Floats* step_seconds);

  // Whether the last Run that was not timed step by step replayed a recording.
  bool has_replayed() const;

  // A batch uses these three instead of Run. The first makes the arenas at least this large. The
  // second returns one of any number of blocks of device memory for joined rows, and keeps its
  // contents unless it has to grow. The third waits for the device, and must come last, even after
  // an error.
  absl::StatusOr<PlanRun::Resources> Begin(size_t host_bytes, size_t device_bytes);
  absl::StatusOr<std::byte*> Block(size_t index, size_t bytes);
  absl::Status End();

  size_t host_arena_bytes() const;
  void FreeHostArena();

 private:
  // Memory for intermediate results. It grows to what plans need, and is kept between runs unless
  // it takes a large share of the device's memory.
  class Arena {
   public:
    absl::Status Reserve(Device& device, size_t bytes);
    void Trim(const Device& device);
    std::byte* data() const { return buffer_.get(); }
    size_t bytes() const { return bytes_; }

   private:
    Buffer buffer_;
    size_t bytes_ = 0;
  };

  Worker(const Platform& platform, Device& device);

  void TrimArenas();

  const Platform& platform_;
  Device& device_;
  std::unique_ptr<Stream> device_stream_;
  std::unique_ptr<Stream> host_stream_;
  Arena host_arena_;
  Arena device_arena_;
  std::vector<Arena> blocks_;
  std::unique_ptr<CudaGraphCache> cuda_graphs_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_WORKER_H_
