#ifndef OPSERVE_CORE_AUTOTUNE_ERROR_SEARCH_H_
#define OPSERVE_CORE_AUTOTUNE_ERROR_SEARCH_H_

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/tensor/tensor.h"

namespace opserve {

// The L2 distance between two outputs, over the L2 norm of the exact one. Elements that are the
// same NaN or infinity in both are left out. It is infinite if the types differ, or if outputs that
// are not floats differ at all.
double RelativeError(const Tensor& actual, const Tensor& exact);

// Measures the model's error when only these ops are approximate.
using ErrorOfOps = absl::FunctionRef<absl::StatusOr<double>(std::span<const size_t>)>;

// Chooses the ops that save the most time while their measured error stays within `allowance`.
// `gains` has the seconds that each op would save. Returns their indices in order.
absl::StatusOr<std::vector<size_t>> ChooseApproximateOps(std::span<const double> gains,
                                                         double allowance, ErrorOfOps error_of);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_ERROR_SEARCH_H_
