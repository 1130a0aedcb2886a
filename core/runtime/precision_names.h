#ifndef OPSERVE_CORE_RUNTIME_PRECISION_NAMES_H_
#define OPSERVE_CORE_RUNTIME_PRECISION_NAMES_H_

#include <string_view>

#include "core/base/status.h"
#include "core/graph/math_mode.h"

namespace opserve {

std::string_view Name(Precision precision);

// Ignores case.
absl::StatusOr<Precision> ParsePrecision(std::string_view name);

absl::Status CheckMaxError(double max_error);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PRECISION_NAMES_H_
