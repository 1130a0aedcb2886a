#ifndef OPSERVE_CORE_BACKENDS_CPU_CPU_DEVICE_H_
#define OPSERVE_CORE_BACKENDS_CPU_CPU_DEVICE_H_

#include "core/base/status.h"
#include "core/kernel/platform.h"

namespace opserve {

// Adds the CPU and all its kernels. Each stream on it computes with up to `threads` threads.
absl::Status RegisterCpu(Platform& platform, int threads);

}  // namespace opserve

#endif  // OPSERVE_CORE_BACKENDS_CPU_CPU_DEVICE_H_
