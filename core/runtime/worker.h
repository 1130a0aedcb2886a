#ifndef OPSERVE_CORE_RUNTIME_WORKER_H_
#define OPSERVE_CORE_RUNTIME_WORKER_H_

#include <memory>
#include <span>
#include <vector>

#include "core/autotune/tactic_runner.h"
#include "core/base/cancellation.h"
#include "core/compiler/plan.h"
#include "core/kernel/platform.h"

namespace opserve {

class CudaGraphCache;

// Runs plans on a device, with streams and arenas that it keeps between runs. Only the thread that
// created it may call it.
class Worker {
 public:
  // Also prepares the calling thread for work on the device.
  static absl::StatusOr<std::unique_ptr<Worker>> Create(const Platform& platform, Device& device);

  ~Worker();

  ExecutionSite site() const { return {device_, *device_stream_}; }
  ExecutionSite host() const { return {platform_.host(), *host_stream_}; }

  // Runs the plan and returns its outputs. The device is idle on return, even after an error. If
  // `step_seconds` is given, each step is waited for and timed.
  absl::StatusOr<std::vector<Tensor>> Run(const Plan& plan, std::span<const Tensor> feeds,
                                          const Cancellation& cancellation, Floats* step_seconds);

  // Whether the host arena is large enough to be worth freeing while the worker is idle.
  bool has_large_arena() const { return host_arena_.bytes() > size_t{32} << 20; }
  void FreeHostArena() { host_arena_ = {}; }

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

  absl::StatusOr<std::vector<Tensor>> Bind(const Plan& plan, std::span<const Tensor> feeds);
  absl::Status RunSteps(const Plan& plan, const Cancellation& cancellation);
  absl::Status TimeSteps(const Plan& plan, const Cancellation& cancellation, Floats& seconds);
  absl::Status CheckSteps(const Plan& plan, std::span<const Tensor> feeds,
                          std::span<const Tensor> outputs, const Cancellation& cancellation,
                          Floats* seconds);
  absl::StatusOr<double> Time(const Plan& plan, const Step& step);
  absl::Status Enqueue(const Plan& plan, const Step& step, Stream& stream);

  const Platform& platform_;
  Device& device_;
  std::unique_ptr<Stream> device_stream_;
  std::unique_ptr<Stream> host_stream_;
  Arena host_arena_;
  Arena device_arena_;
  std::unique_ptr<CudaGraphCache> cuda_graphs_;
  // Reused, so that a step allocates nothing.
  std::vector<std::byte*> addresses_;
  std::vector<const void*> inputs_;
  std::vector<void*> outputs_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_WORKER_H_
