#include "server/accelerators.h"

#include <dlfcn.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <filesystem>
#include <string_view>

#include "core/kernel/module.h"

namespace opserve {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCudaModule = "libopserve_cuda.so";

// The folder of the modules that were built with this program.
fs::path ModuleFolder() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() / "lib";
}

bool HasGpu(const Platform& platform) {
  return std::ranges::any_of(platform.devices(),
                             [](const auto& device) { return device->info().kind == "gpu"; });
}

absl::Status LoadCudaModule(Platform& platform) {
  const fs::path module = ModuleFolder() / kCudaModule;
  if (std::error_code ignored; !fs::exists(module, ignored)) {
    return FailedPrecondition("It was built without CUDA: there is no ", module.string());
  }
  // The module brings in hundreds of megabytes of libraries, which are useless without a driver.
  if (dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    return FailedPrecondition("No NVIDIA driver is installed: ", dlerror());
  }
  const absl::Status status = LoadBackendModule(module, platform);
  if (!status.ok()) spdlog::warn("there is an NVIDIA driver, but {}", status.message());
  return WithContext(status, "CUDA did not load");
}

}  // namespace

absl::Status LoadBackendModules(const std::vector<std::string>& specs, Platform& platform) {
  bool named_cuda = false;
  for (const std::string& spec : specs) {
    const fs::path path = spec.substr(0, spec.find('?'));
    named_cuda |= path.filename() == kCudaModule;
    std::error_code ignored;
    const bool ours = !path.has_parent_path() && fs::exists(ModuleFolder() / path, ignored);
    ABSL_RETURN_IF_ERROR(
        LoadBackendModule(ours ? (ModuleFolder() / spec).string() : spec, platform));
  }
  if (named_cuda || HasGpu(platform)) return absl::OkStatus();
  absl::Status status = LoadCudaModule(platform);
  // A module that failed halfway may have left devices without kernels.
  if (status.ok() || HasGpu(platform)) return status;
  platform.ExplainAbsence("gpu", std::string(status.message()));
  return absl::OkStatus();
}

absl::StatusOr<int> WaitForSignalOrFault(const sigset_t& signals, const Platform& platform) {
  constexpr timespec kInterval = {.tv_sec = 0, .tv_nsec = 100'000'000};
  const bool can_fault = platform.devices().size() > 1;
  while (true) {
    const int signal = sigtimedwait(&signals, nullptr, can_fault ? &kInterval : nullptr);
    for (const std::unique_ptr<Device>& device : platform.devices()) {
      ABSL_RETURN_IF_ERROR(
          WithContext(device->Health(), "device " + device->info().name() + " is lost"));
    }
    if (signal > 0) return signal;
  }
}

}  // namespace opserve
