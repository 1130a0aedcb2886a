#ifndef OPSERVE_CORE_AUTOTUNE_BENCH_DEVICE_CHECK_H_
#define OPSERVE_CORE_AUTOTUNE_BENCH_DEVICE_CHECK_H_

#include "core/autotune/verdicts.h"
#include "core/kernel/platform.h"

namespace opserve::bench {

// Checks the device's kernels against the reference on its DeviceInfo::check_problems, unless they
// have verdicts already. Kernels that fail are removed from the platform, so no other thread may
// be using it. Of a library, only the default engines are checked here, and the others when a plan
// first needs them.
absl::Status CheckDevice(Device& device, Platform& platform, Verdicts& verdicts);

}  // namespace opserve::bench

#endif  // OPSERVE_CORE_AUTOTUNE_BENCH_DEVICE_CHECK_H_
