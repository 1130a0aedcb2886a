#ifndef OPSERVE_CORE_BACKENDS_CUDA_DEVICE_GPU_STREAM_H_
#define OPSERVE_CORE_BACKENDS_CUDA_DEVICE_GPU_STREAM_H_

#include <memory>

#include "core/backends/cuda/device/gpu_memory.h"
#include "core/backends/cuda/device/handles.h"
#include "core/backends/cuda/device/staging.h"
#include "core/backends/cuda/launch_stream.h"

namespace opserve::cuda {

// A CUDA stream, with the library handles, staging buffers and events that go with it. One thread
// at a time may use it.
class GpuStream : public LaunchStream {
 public:
  static absl::StatusOr<std::unique_ptr<GpuStream>> Create(int ordinal, int multiprocessors,
                                                           std::shared_ptr<GpuMemory> memory);
  ~GpuStream() override;

  // Also makes the stream's GPU the calling thread's current one.
  Launch launch() const override;
  int ordinal() const { return ordinal_; }
  const LibraryHandles& handles() const { return handles_; }

  absl::Status Upload(const void* host, void* device, size_t bytes) override;
  absl::Status Download(const void* device, void* host, size_t bytes) override;
  absl::Status Copy(const void* from, void* to, size_t bytes) override;
  absl::Status Synchronize() override;
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> enqueue) override;
  absl::StatusOr<std::unique_ptr<Recording>> Record(
      absl::FunctionRef<absl::Status()> enqueue) override;

 private:
  // Lives in pinned memory, which both the host and the kernels can access.
  struct Shared {
    KernelFault fault;
    volatile int gate_open;
  };

  GpuStream(int ordinal, int multiprocessors, std::shared_ptr<GpuMemory> memory)
      : ordinal_(ordinal), multiprocessors_(multiprocessors), memory_(std::move(memory)) {}

  Shared& shared() const { return *static_cast<Shared*>(shared_.get()); }
  absl::Status BeginTransfer() const;
  absl::Status EnqueueBetweenEvents(absl::FunctionRef<absl::Status()> enqueue);

  int ordinal_;
  int multiprocessors_;
  std::shared_ptr<GpuMemory> memory_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  LibraryHandles handles_;
  Staging staging_;
  PinnedMemory shared_;
  Event start_;
  Event stop_;
  bool recording_ = false;
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_DEVICE_GPU_STREAM_H_
