#ifndef OPSERVE_CORE_OPS_FOURIER_H_
#define OPSERVE_CORE_OPS_FOURIER_H_

#include "core/base/status.h"
#include "core/graph/op_registry.h"

namespace opserve {

absl::Status RegisterFourierOps(OpRegistry& registry);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_FOURIER_H_
