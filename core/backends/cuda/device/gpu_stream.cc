#include "core/backends/cuda/device/gpu_stream.h"

#include <new>
#include <utility>

#include "core/backends/cuda/device/gate.h"
#include "core/backends/cuda/errors.h"
#include "core/base/exceptions.h"

namespace opserve::cuda {
namespace {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using ExecutableGraph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

class GraphRecording : public Recording {
 public:
  GraphRecording(ExecutableGraph graph, const GpuStream& stream)
      : graph_(std::move(graph)), stream_(stream) {}

  absl::Status Replay() override {
    return Check(cudaGraphLaunch(graph_.get(), stream_.launch().stream), "replaying a plan");
  }

 private:
  ExecutableGraph graph_;
  const GpuStream& stream_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GpuStream>> GpuStream::Create(int ordinal, int multiprocessors,
                                                             std::shared_ptr<GpuMemory> memory) {
  ABSL_RETURN_IF_ERROR(UseGpu(ordinal));
  std::unique_ptr<GpuStream> self(new GpuStream(ordinal, multiprocessors, std::move(memory)));
  cudaStream_t stream = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream"));
  self->stream_.reset(stream);
  ABSL_ASSIGN_OR_RETURN(self->handles_, LibraryHandles::Create(stream));
  ABSL_ASSIGN_OR_RETURN(self->staging_, Staging::Create(stream));
  ABSL_ASSIGN_OR_RETURN(self->shared_, AllocatePinned(sizeof(Shared)));
  new (self->shared_.get()) Shared{};
  ABSL_ASSIGN_OR_RETURN(self->start_, CreateEvent(cudaEventDefault));
  ABSL_ASSIGN_OR_RETURN(self->stop_, CreateEvent(cudaEventDefault));
  return self;
}

GpuStream::~GpuStream() {
  if (stream_ == nullptr || !UseGpu(ordinal_).ok()) return;
  Check(cudaStreamSynchronize(stream_.get()), "closing a stream").IgnoreError();
}

Launch GpuStream::launch() const {
  // If this fails, so does the launch that follows.
  UseGpu(ordinal_).IgnoreError();
  return {stream_.get(), &shared().fault, multiprocessors_};
}

absl::Status GpuStream::BeginTransfer() const {
  if (recording_) return FailedPrecondition("a transfer cannot be recorded");
  return UseGpu(ordinal_);
}

absl::Status GpuStream::Upload(const void* host, void* device, size_t bytes) {
  ABSL_RETURN_IF_ERROR(BeginTransfer());
  return staging_.Upload(static_cast<const std::byte*>(host), static_cast<std::byte*>(device),
                         bytes);
}

absl::Status GpuStream::Download(const void* device, void* host, size_t bytes) {
  ABSL_RETURN_IF_ERROR(BeginTransfer());
  return staging_.Download(static_cast<const std::byte*>(device), static_cast<std::byte*>(host),
                           bytes);
}

absl::Status GpuStream::Copy(const void* from, void* to, size_t bytes) {
  ABSL_RETURN_IF_ERROR(BeginTransfer());
  return Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream_.get()),
               "copying within the GPU");
}

absl::Status GpuStream::Synchronize() {
  absl::Status status = UseGpu(ordinal_);
  status.Update(staging_.Finish());
  status.Update(Check(cudaStreamSynchronize(stream_.get()), "running kernels"));
  status.Update(TakeFault(shared().fault));
  return status;
}

// The gate holds the GPU back until all the work is queued. The events would otherwise time the
// host's calls, which take longer than a small kernel and which a replay does not make.
absl::Status GpuStream::EnqueueBetweenEvents(absl::FunctionRef<absl::Status()> enqueue) {
  LaunchGate(&shared().gate_open, stream_.get());
  ABSL_RETURN_IF_ERROR(CheckLaunches());
  ABSL_RETURN_IF_ERROR(Check(cudaEventRecord(start_.get(), stream_.get()), "timing"));
  ABSL_RETURN_IF_ERROR(CatchExceptions(enqueue));
  return Check(cudaEventRecord(stop_.get(), stream_.get()), "timing");
}

absl::StatusOr<double> GpuStream::Time(absl::FunctionRef<absl::Status()> enqueue) {
  ABSL_RETURN_IF_ERROR(UseGpu(ordinal_));
  shared().gate_open = 0;
  absl::Status status = EnqueueBetweenEvents(enqueue);
  shared().gate_open = 1;
  status.Update(Synchronize());
  ABSL_RETURN_IF_ERROR(status);
  float milliseconds = 0;
  ABSL_RETURN_IF_ERROR(
      Check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "timing"));
  return milliseconds * 1e-3;
}

absl::StatusOr<std::unique_ptr<Recording>> GpuStream::Record(
    absl::FunctionRef<absl::Status()> enqueue) {
  constexpr std::string_view kDoing = "recording a plan";
  ABSL_RETURN_IF_ERROR(UseGpu(ordinal_));
  const GpuMemory::DeferFrees defer_frees(*memory_);
  // Capture in thread-local mode. In global mode no other worker could allocate meanwhile.
  ABSL_RETURN_IF_ERROR(
      Check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeThreadLocal), kDoing));
  recording_ = true;
  absl::Status status = CatchExceptions(enqueue);
  recording_ = false;
  cudaGraph_t captured = nullptr;
  status.Update(Check(cudaStreamEndCapture(stream_.get(), &captured), kDoing));
  const Graph graph(captured);
  ABSL_RETURN_IF_ERROR(status);
  cudaGraphExec_t executable = nullptr;
  ABSL_RETURN_IF_ERROR(Check(cudaGraphInstantiate(&executable, graph.get(), 0), kDoing));
  return std::make_unique<GraphRecording>(ExecutableGraph(executable), *this);
}

}  // namespace opserve::cuda
