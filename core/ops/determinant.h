#ifndef OPSERVE_CORE_OPS_DETERMINANT_H_
#define OPSERVE_CORE_OPS_DETERMINANT_H_

#include "core/base/status.h"
#include "core/graph/op_registry.h"

namespace opserve {

absl::Status RegisterDeterminantOps(OpRegistry& registry);

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_DETERMINANT_H_
