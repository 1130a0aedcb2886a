#include "tests/unit/cuda/fake_runtime.h"

#include <cublasLt.h>
#include <cudnn.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "core/backends/cuda/device/gate.h"

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

using Work = std::vector<std::function<void()>>;

struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};
struct CUstream_st {
  void RunUpTo(size_t position) {
    while (done < position) queue[done++]();
  }

  Work queue;
  size_t done = 0;
  float clock = 0;
  std::optional<Work> captured;
};
struct CUevent_st {
  CUstream_st* stream = nullptr;
  size_t position = 0;
  float clock = 0;
};

namespace opserve::testing {

FakeRuntime& FakeRuntime::Get() {
  static FakeRuntime runtime;
  return runtime;
}

void LaunchFake(cudaStream_t stream, std::function<void()> kernel, float milliseconds) {
  (stream->captured ? *stream->captured : stream->queue).push_back(std::move(kernel));
  stream->clock += milliseconds;
}

}  // namespace opserve::testing

namespace {

opserve::testing::FakeRuntime& Runtime() { return opserve::testing::FakeRuntime::Get(); }

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t Fail(cudaError_t error) { return last_error = error; }

template <typename T>
cudaError_t Destroy(T* object) {
  delete object;
  return cudaSuccess;
}

cudaError_t Wait(cudaStream_t stream, size_t position) {
  if (stream->captured) return Fail(cudaErrorStreamCaptureUnsupported);
  if (Runtime().sticky_error == cudaSuccess) stream->RunUpTo(position);
  return Runtime().sticky_error;
}

}  // namespace

// A gate that is still shut when its stream is waited for would cost its whole timeout.
void opserve::cuda::LaunchGate(const volatile int* open, CUstream_st* stream) {
  const bool was_shut = *open == 0;
  testing::LaunchFake(stream, [=] {
    if (!was_shut || *open == 0) std::abort();
  });
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) {
  if (Runtime().count_result != cudaSuccess) return Fail(Runtime().count_result);
  *count = static_cast<int>(Runtime().major_versions.size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int device) {
  *card = {.name = "Fake card", .totalGlobalMem = Runtime().free_bytes};
  card->major = Runtime().major_versions[device];
  card->multiProcessorCount = 132;
  card->memoryBusWidth = 5120;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
  *value = 2'619'000;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  Runtime().current_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = Runtime().current_device;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  if (bytes > Runtime().free_bytes) return Fail(cudaErrorMemoryAllocation);
  ++Runtime().live_allocations;
  *address = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  --Runtime().live_allocations;
  Runtime().freed_during_capture |= Runtime().captures > 0;
  std::free(address);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  *address = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* address) {
  std::free(address);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  opserve::testing::LaunchFake(stream, [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return Destroy(stream); }
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Wait(stream, stream->queue.size());
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) { return Destroy(event); }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  *event = {stream, stream->queue.size(), stream->clock};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return event->stream == nullptr ? cudaSuccess : Wait(event->stream, event->position);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  *milliseconds = stop->clock - start->clock;
  return stop->stream->done < stop->position ? Fail(cudaErrorNotReady) : cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->captured) return Fail(cudaErrorIllegalState);
  stream->captured.emplace();
  ++Runtime().captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new CUgraph_st{std::exchange(stream->captured, std::nullopt).value_or(Work())};
  --Runtime().captures;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{graph->work};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  stream->queue.insert(stream->queue.end(), executable->work.begin(), executable->work.end());
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return Destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) { return Destroy(executable); }

// The libraries' handles are all that they need a GPU for before they run anything.
cudnnStatus_t cudnnCreate(cudnnHandle_t* /*handle*/) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnDestroy(cudnnHandle_t /*handle*/) { return CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t /*handle*/, cudaStream_t /*stream*/) {
  return CUDNN_STATUS_SUCCESS;
}
cublasStatus_t cublasLtCreate(cublasLtHandle_t* /*handle*/) { return CUBLAS_STATUS_SUCCESS; }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
