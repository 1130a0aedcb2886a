#ifndef OPSERVE_CORE_KERNEL_MODULE_H_
#define OPSERVE_CORE_KERNEL_MODULE_H_

#include <string>

#include "core/base/status.h"
#include "core/kernel/platform.h"

namespace opserve {

// What a backend module exports, as `extern "C" const BackendModule opserve_backend_module`.
// The interface is C++, so a module is built with the server that loads it.
struct BackendModule {
  const char* (*built_for)();  // Returns ModuleInterfaceVersion().
  // Adds the module's backends, devices and kernels.
  absl::Status (*load)(Platform& platform, const std::string& options);
};

const char* ModuleInterfaceVersion();

// `spec` is "PATH" or "PATH?OPTIONS". The module stays loaded until the process ends.
absl::Status LoadBackendModule(const std::string& spec, Platform& platform);

}  // namespace opserve

#endif  // OPSERVE_CORE_KERNEL_MODULE_H_
