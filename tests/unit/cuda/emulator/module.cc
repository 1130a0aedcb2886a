// A backend module with a "gpu" that runs our CUDA kernels' own source on the host. It takes one of
// these options:
//   plain       Convolutions and matrix products fall back to the CPU.
//   nhwc        Likewise, and ops take that layout, as they would between cuDNN's convolutions.
//   libraries   Those ops run on stand-ins for NVIDIA's libraries.
//   wrong, refusing   Likewise, with a faulty first engine. See LibrarySupport.

#include "core/kernel/module.h"

#include <map>

#include "core/backends/cuda/kernels/kernels.h"
#include "core/backends/cuda/providers/providers.h"
#include "tests/unit/cuda/emulator/emulated_device.h"
#include "tests/unit/cuda/emulator/guarded_provider.h"
#include "tests/unit/cuda/host_libraries.h"

namespace opserve::testing {
namespace {

absl::Status Load(Platform& platform, const std::string& options) {
  for (const auto& [op, dtypes, provider] : cuda::ListCudaKernels()) {
    const std::shared_ptr<const KernelProvider> guarded = Guard(provider, options == "nhwc");
    for (const DType dtype : dtypes) {
      platform.kernels().Add(op, {Backend::kGpu, kAnyLayout, dtype}, guarded);
    }
  }
  const std::map<std::string, LibrarySupport> libraries = {
      {"libraries", LibrarySupport::kFull},
      {"wrong", LibrarySupport::kWrongFirst},
      {"refusing", LibrarySupport::kRefusingFirst}};
  if (const auto found = libraries.find(options); found != libraries.end()) {
    cuda::RegisterLibraryKernels(MakeHostLibraries(found->second), platform.kernels());
  }
  platform.backends().TreatKpsAsGpu();
  return platform.AddDevice(MakeEmulatedDevice());
}

}  // namespace
}  // namespace opserve::testing

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::testing::Load};
