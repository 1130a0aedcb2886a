#ifndef OPSERVE_CORE_BACKENDS_CUDA_DEVICE_HANDLES_H_
#define OPSERVE_CORE_BACKENDS_CUDA_DEVICE_HANDLES_H_

#include <cuda_runtime_api.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "core/base/status.h"

struct cudnnContext;
struct cublasLtContext;

namespace opserve::cuda {

template <auto Destroy>
struct Destroyer {
  template <typename T>
  void operator()(T* handle) const {
    Destroy(handle);
  }
};

// Owns a handle from the CUDA runtime.
template <typename Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;
absl::StatusOr<Event> CreateEvent(unsigned flags);

// Host memory that the GPU reaches at the same address.
using PinnedMemory = Owned<void*, cudaFreeHost>;
absl::StatusOr<PinnedMemory> AllocatePinned(size_t bytes);

// Makes a GPU the calling thread's current one.
absl::Status UseGpu(int ordinal);
// Returns the calling thread's current GPU, or -1 if it has used none.
int CurrentGpu();

// The handles of cuDNN and cuBLASLt, for the GPU that was current when they were created. One
// thread at a time may use them.
struct LibraryHandles {
  // cuDNN will queue its work on `stream`.
  static absl::StatusOr<LibraryHandles> Create(cudaStream_t stream);

  std::shared_ptr<cudnnContext> cudnn;
  std::shared_ptr<cublasLtContext> cublas;
};

// As Check, for a cudnnStatus_t and a cublasStatus_t. What a library declines is UNIMPLEMENTED.
absl::Status CheckCudnn(int result, std::string_view doing);
absl::Status CheckCublas(int result, std::string_view doing);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_DEVICE_HANDLES_H_
