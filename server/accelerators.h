#ifndef OPSERVE_SERVER_ACCELERATORS_H_
#define OPSERVE_SERVER_ACCELERATORS_H_

#include <csignal>
#include <string>
#include <vector>

#include "core/base/status.h"
#include "core/kernel/platform.h"

namespace opserve {

// Loads the modules of --backend-module. If none of them provides a GPU, it then tries the CUDA
// module that was built with the server. If that fails, requests for a GPU get the reason.
absl::Status LoadBackendModules(const std::vector<std::string>& specs, Platform& platform);

// Waits for one of `signals`, which must be blocked, and returns it. Returns an error instead if a
// device fails so badly that only a new process can use it.
absl::StatusOr<int> WaitForSignalOrFault(const sigset_t& signals, const Platform& platform);

}  // namespace opserve

#endif  // OPSERVE_SERVER_ACCELERATORS_H_
