#include "tests/unit/cuda/stand_ins.h"

#include "core/backends/cuda/kernels/kernels.h"
#include "core/backends/cuda/providers/providers.h"
#include "tests/unit/cuda/host_libraries.h"

namespace opserve::testing {

void RegisterGpuProvidersWithoutGpu(KernelRegistry& registry) {
  cuda::RegisterCudaKernels(registry);
  // Whatever stays on the GPU with these stays there with libraries that take more.
  cuda::RegisterLibraryKernels(MakeHostLibraries(LibrarySupport::kMinimal), registry);
}

}  // namespace opserve::testing
