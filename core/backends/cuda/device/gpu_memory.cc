#include "core/backends/cuda/device/gpu_memory.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "core/backends/cuda/device/handles.h"
#include "core/backends/cuda/errors.h"
#include "core/base/numbers.h"

namespace opserve::cuda {
namespace {

// The calling thread may be another GPU's worker, so its current GPU is restored afterwards.
auto RestoreGpuOnExit() {
  return absl::Cleanup([ordinal = CurrentGpu()] {
    if (ordinal >= 0) UseGpu(ordinal).IgnoreError();
  });
}

}  // namespace

GpuMemory::DeferFrees::DeferFrees(GpuMemory& memory) : memory_(memory) {
  const std::scoped_lock lock(memory_.mutex_);
  ++memory_.deferrals_;
}

GpuMemory::DeferFrees::~DeferFrees() {
  const std::scoped_lock lock(memory_.mutex_);
  --memory_.deferrals_;
  memory_.FreeUnlessDeferred();
}

absl::StatusOr<Buffer> GpuMemory::Allocate(size_t bytes, std::string_view purpose) {
  const auto restore_gpu = RestoreGpuOnExit();
  ABSL_RETURN_IF_ERROR(UseGpu(ordinal_));
  void* address = nullptr;
  if (const cudaError_t result = cudaMalloc(&address, std::max<size_t>(bytes, 1))) {
    return Check(result, absl::StrCat("allocating ", FormatBytes(bytes), " for ", purpose));
  }
  return Buffer(static_cast<std::byte*>(address),
                [memory = shared_from_this()](std::byte* freed) { memory->Free(freed); });
}

void GpuMemory::Free(void* address) {
  const std::scoped_lock lock(mutex_);
  deferred_frees_.push_back(address);
  FreeUnlessDeferred();
}

void GpuMemory::FreeUnlessDeferred() {
  if (deferrals_ > 0 || deferred_frees_.empty()) return;
  const auto restore_gpu = RestoreGpuOnExit();
  UseGpu(ordinal_).IgnoreError();
  // An error here is a sticky one, which Check remembers for Health.
  for (void* address : deferred_frees_) Check(cudaFree(address), "freeing memory").IgnoreError();
  deferred_frees_.clear();
}

}  // namespace opserve::cuda
