#ifndef OPSERVE_CORE_BACKENDS_CUDA_DEVICE_GPU_MEMORY_H_
#define OPSERVE_CORE_BACKENDS_CUDA_DEVICE_GPU_MEMORY_H_

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/tensor/memory.h"

namespace opserve::cuda {

// Allocates one GPU's memory. Each buffer keeps this object alive. Thread-safe.
class GpuMemory : public std::enable_shared_from_this<GpuMemory> {
 public:
  // cudaFree waits for the whole GPU, which CUDA forbids while any stream is being captured. While
  // one of these exists, on any thread, buffers are put on a list and freed later.
  class DeferFrees {
   public:
    explicit DeferFrees(GpuMemory& memory);
    DeferFrees(const DeferFrees&) = delete;
    DeferFrees& operator=(const DeferFrees&) = delete;
    ~DeferFrees();

   private:
    GpuMemory& memory_;
  };

  explicit GpuMemory(int ordinal) : ordinal_(ordinal) {}

  absl::StatusOr<Buffer> Allocate(size_t bytes, std::string_view purpose);

 private:
  void Free(void* address);
  void FreeUnlessDeferred();

  const int ordinal_;
  std::mutex mutex_;
  int deferrals_ = 0;
  std::vector<void*> deferred_frees_;
};

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_DEVICE_GPU_MEMORY_H_
