#ifndef OPSERVE_CORE_COMPILER_PASSES_CONSTANT_FOLDER_H_
#define OPSERVE_CORE_COMPILER_PASSES_CONSTANT_FOLDER_H_

#include <functional>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/tensor/tensor.h"

namespace opserve {

// Returns the constant of `type` that `recipe` makes from `source`. It calls `fill` on a new
// tensor, unless another compiled graph of the model has that constant already.
using ConstantFolder = std::function<absl::StatusOr<Tensor>(
    std::string_view recipe, const Tensor& source, const TensorType& type,
    absl::FunctionRef<void(const Tensor&)> fill)>;

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_CONSTANT_FOLDER_H_
