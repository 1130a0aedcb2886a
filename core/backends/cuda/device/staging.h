#ifndef OPSERVE_CORE_BACKENDS_CUDA_DEVICE_STAGING_H_
#define OPSERVE_CORE_BACKENDS_CUDA_DEVICE_STAGING_H_

#include <array>
#include <cstddef>

#include "core/backends/cuda/device/handles.h"

namespace opserve::cuda {

// Moves ordinary host memory to and from a GPU through a ring of pinned buffers. The host fills or
// empties one while the GPU's copy engine works on another, beside the kernels of other streams.
// Only the stream's thread may use it.
class Staging {
 public:
  static constexpr size_t kSlotBytes = size_t{2} << 20;
  static constexpr size_t kSlots = 8;

  static absl::StatusOr<Staging> Create(cudaStream_t stream);

  absl::Status Upload(const std::byte* host, std::byte* device, size_t bytes);
  // The last bytes reach `host` only in Finish.
  absl::Status Download(const std::byte* device, std::byte* host, size_t bytes);

  // Waits for the downloads and copies them to their targets. Once it returns, even with an error,
  // no target is written again.
  absl::Status Finish();

 private:
  struct Slot {
    std::byte* buffer = nullptr;
    Event copied;
    std::byte* target = nullptr;  // Of a download that is yet to be delivered.
    size_t bytes = 0;
  };

  static absl::Status Drain(Slot& slot);
  absl::StatusOr<Slot*> NextSlot();
  absl::Status Copy(Slot& slot, void* to, const void* from, size_t bytes, cudaMemcpyKind kind);

  cudaStream_t stream_ = nullptr;
  PinnedMemory memory_;
  std::array<Slot, kSlots> slots_;
  size_t oldest_ = 0;
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_DEVICE_STAGING_H_
