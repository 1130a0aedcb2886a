#include "core/kernel/module.h"

#include <utility>

#include "core/backends/cuda/device/gpu_device.h"
#include "core/backends/cuda/kernels/kernels.h"
#include "core/backends/cuda/nvidia/nvidia_libraries.h"
#include "core/backends/cuda/providers/providers.h"

namespace opserve::cuda {
namespace {

// A machine without a usable GPU is no error: the server goes on with its CPU.
absl::Status ContinueWithoutGpu(Platform& platform, const absl::Status& reason) {
  platform.ExplainAbsence("gpu", absl::StrCat("CUDA found none to use: ", reason.message()));
  return absl::OkStatus();
}

absl::Status Load(Platform& platform, const std::string& text) {
  ABSL_ASSIGN_OR_RETURN(const ModuleOptions options, ModuleOptions::Parse(text));
  platform.backends().TreatKpsAsGpu();
  absl::StatusOr<std::vector<Gpu>> gpus = OpenGpus(options);
  if (!gpus.ok()) return ContinueWithoutGpu(platform, gpus.status());
  std::vector<int> ordinals;
  for (const Gpu& gpu : *gpus) ordinals.push_back(gpu.ordinal);
  const absl::StatusOr<std::shared_ptr<const Libraries>> libraries =
      OpenLibraries(ordinals, options.workspace_bytes);
  if (!libraries.ok()) return ContinueWithoutGpu(platform, libraries.status());
  RegisterCudaKernels(platform.kernels());
  RegisterLibraryKernels(*libraries, platform.kernels());
  for (Gpu& gpu : *gpus) ABSL_RETURN_IF_ERROR(platform.AddDevice(std::move(gpu.device)));
  return absl::OkStatus();
}

}  // namespace
}  // namespace opserve::cuda

extern "C" __attribute__((visibility("default")))
const opserve::BackendModule opserve_backend_module = {opserve::ModuleInterfaceVersion,
                                                       opserve::cuda::Load};
