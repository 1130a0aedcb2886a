#ifndef OPSERVE_CORE_OPS_SIMULATED_QUANTIZATION_H_
#define OPSERVE_CORE_OPS_SIMULATED_QUANTIZATION_H_

#include "core/base/status.h"
#include "core/graph/op_registry.h"

namespace opserve {

absl::Status RegisterSimulatedQuantizationOps(OpRegistry& registry);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_SIMULATED_QUANTIZATION_H_
