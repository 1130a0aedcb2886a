#ifndef OPSERVE_CORE_COMPILER_FOLDING_H_
#define OPSERVE_CORE_COMPILER_FOLDING_H_

#include <vector>

#include "core/compiler/passes/constant_folder.h"
#include "core/graph/problem.h"
#include "core/kernel/platform.h"

namespace opserve {

// Runs a problem whose inputs are all constant with its reference kernel.
absl::StatusOr<std::vector<Tensor>> Evaluate(const Problem& problem, const Platform& platform);

// As Evaluate, but a result that comes from weights is shared by all of a model's compiled graphs.
absl::StatusOr<std::vector<Tensor>> EvaluateOnce(const Problem& problem, const Platform& platform,
                                                 WeightPool& weights);

ConstantFolder MakeConstantFolder(WeightPool& weights, HostAllocator& allocator);

bool HasNoOutput(const Problem& problem);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_FOLDING_H_
