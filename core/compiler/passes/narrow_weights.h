#ifndef OPSERVE_CORE_COMPILER_PASSES_NARROW_WEIGHTS_H_
#define OPSERVE_CORE_COMPILER_PASSES_NARROW_WEIGHTS_H_

#include <functional>

#include "core/compiler/passes/constant_folder.h"
#include "core/graph/op_registry.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Stores a product's float32 weights in bfloat16 or float16 where that changes none of them, and
// where the product has so few rows that reading the weights takes most of its time.
absl::Status NarrowWeights(TypedGraph& graph, const OpRegistry& ops, const ConstantFolder& fold,
                           const std::function<bool(const Problem&)>& has_fast_kernel);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_NARROW_WEIGHTS_H_
