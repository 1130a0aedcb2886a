#include "core/backends/cuda/device/handles.h"

#include <cublasLt.h>
#include <cudnn.h>

#include <array>

#include "core/backends/cuda/errors.h"

namespace opserve::cuda {
namespace {

thread_local int current_gpu = -1;

// A library's error may be caused by a CUDA error, which is then the more useful one to report.
absl::Status Explain(absl::StatusCode code, std::string_view library, std::string_view doing,
                     std::string_view reason) {
  absl::Status cause = Check(cudaGetLastError(), doing);
  if (absl::IsUnavailable(cause) || absl::IsResourceExhausted(cause)) return cause;
  return {code, absl::StrCat(library, " failed while ", doing, ": ", reason)};
}

}  // namespace

absl::StatusOr<Event> CreateEvent(unsigned flags) {
  cudaEvent_t event = nullptr;
  ABSL_RETURN_IF_ERROR(Check(cudaEventCreateWithFlags(&event, flags), "creating an event"));
  return Event(event);
}

absl::StatusOr<PinnedMemory> AllocatePinned(size_t bytes) {
  void* memory = nullptr;
  ABSL_RETURN_IF_ERROR(
      Check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "pinning host memory"));
  return PinnedMemory(memory);
}

absl::Status UseGpu(int ordinal) {
  if (ordinal == current_gpu) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(Check(cudaSetDevice(ordinal), "opening the GPU"));
  current_gpu = ordinal;
  return absl::OkStatus();
}

int CurrentGpu() { return current_gpu; }

absl::StatusOr<LibraryHandles> LibraryHandles::Create(cudaStream_t stream) {
  LibraryHandles handles;
  cudnnHandle_t cudnn = nullptr;
  ABSL_RETURN_IF_ERROR(CheckCudnn(cudnnCreate(&cudnn), "starting"));
  handles.cudnn.reset(cudnn, cudnnDestroy);
  ABSL_RETURN_IF_ERROR(CheckCudnn(cudnnSetStream(cudnn, stream), "starting"));
  cublasLtHandle_t cublas = nullptr;
  ABSL_RETURN_IF_ERROR(CheckCublas(cublasLtCreate(&cublas), "starting"));
  handles.cublas.reset(cublas, cublasLtDestroy);
  return handles;
}

absl::Status CheckCudnn(int result, std::string_view doing) {
  const auto status = static_cast<cudnnStatus_t>(result);
  if (status == CUDNN_STATUS_SUCCESS) return absl::OkStatus();
  absl::StatusCode code = absl::StatusCode::kInternal;
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
    code = absl::StatusCode::kUnimplemented;
  } else if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
             status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED) {
    code = absl::StatusCode::kResourceExhausted;
  }
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return Explain(code, "cuDNN", doing,
                 absl::StrCat(cudnnGetErrorString(status), " ", detail.data()));
}

absl::Status CheckCublas(int result, std::string_view doing) {
  const auto status = static_cast<cublasStatus_t>(result);
  if (status == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  absl::StatusCode code = absl::StatusCode::kInternal;
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) code = absl::StatusCode::kUnimplemented;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) code = absl::StatusCode::kResourceExhausted;
  return Explain(code, "cuBLASLt", doing, cublasLtGetStatusString(status));
}

}  // namespace opserve::cuda
