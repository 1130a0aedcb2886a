// A backend module with a "gpu" that runs our CUDA kernels' own source on the host. It has none of
// NVIDIA's libraries, so convolutions and matrix products fall back to the CPU. The option "nhwc"
// makes ops take that layout, as they would between cuDNN's convolutions.

#include "core/kernel/module.h"

#include "core/backends/cuda/kernels/kernels.h"
#include "tests/unit/cuda/emulator/emulated_device.h"
#include "tests/unit/cuda/emulator/guarded_provider.h"

namespace opserve::testing {
namespace {

absl::Status Load(Platform& platform, const std::string& options) {
  for (const auto& [op, dtypes, provider] : cuda::ListCudaKernels()) {
    const std::shared_ptr<const KernelProvider> guarded = Guard(provider, options == "nhwc");
    for (const DType dtype : dtypes) {
      platform.kernels().Add(op, {Backend::kGpu, kAnyLayout, dtype}, guarded);
    }
  }
  platform.backends().TreatKpsAsGpu();
  return platform.AddDevice(MakeEmulatedDevice());
}

}  // namespace
}  // namespace opserve::testing

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::testing::Load};
