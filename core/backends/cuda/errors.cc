#include "core/backends/cuda/errors.h"

#include <cuda_runtime_api.h>

#include <atomic>

#include "core/backends/cuda/launch_stream.h"

namespace opserve::cuda {
namespace {

std::atomic<cudaError_t> first_sticky_error = cudaSuccess;

std::string Describe(cudaError_t error) {
  return absl::StrCat(cudaGetErrorString(error), " (", cudaGetErrorName(error), ")");
}

}  // namespace

bool IsSticky(cudaError_t error) {
  switch (error) {
    case cudaErrorECCUncorrectable:
    case cudaErrorContained:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorTensorMemoryLeak:
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice:
      return true;
    default:
      return false;
  }
}

absl::Status Check(cudaError_t result, std::string_view doing) {
  if (result == cudaSuccess) return absl::OkStatus();
  // Clear the thread's last error, or its next launch would appear to have failed.
  cudaGetLastError();
  if (IsSticky(result)) {
    cudaError_t none = cudaSuccess;
    first_sticky_error.compare_exchange_strong(none, result);
    return StickyError();
  }
  if (result == cudaErrorMemoryAllocation) {
    return ResourceExhausted("the GPU ran out of memory while ", doing);
  }
  return Internal("CUDA failed while ", doing, ": ", Describe(result));
}

absl::Status CheckLaunches() { return Check(cudaGetLastError(), "launching a kernel"); }

absl::Status StickyError() {
  const cudaError_t error = first_sticky_error;
  if (error == cudaSuccess) return absl::OkStatus();
  return absl::UnavailableError("the GPU has a fault that only a new process clears: " +
                                Describe(error));
}

}  // namespace opserve::cuda
