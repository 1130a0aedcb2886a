#ifndef OPSERVE_CORE_AUTOTUNE_DEVICE_LOSS_H_
#define OPSERVE_CORE_AUTOTUNE_DEVICE_LOSS_H_

#include <string_view>

namespace opserve {

// If the device is lost while a candidate runs, Profile ends there and gives it this failure. The
// other measurements then mean nothing.
inline constexpr std::string_view kDeviceLost = "the device was lost while it ran";

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_DEVICE_LOSS_H_
