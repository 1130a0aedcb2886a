#ifndef OPSERVE_CORE_COMPILER_PASSES_WIDEN_HALVES_H_
#define OPSERVE_CORE_COMPILER_PASSES_WIDEN_HALVES_H_

#include "core/compiler/passes/constant_folder.h"
#include "core/graph/op_registry.h"
#include "core/graph/typed_graph.h"

namespace opserve {

// Makes a model in float16 or bfloat16 compute in float32, for which a CPU has the fast kernels.
// Its inputs and outputs keep their types, but what lies between is no longer rounded. A graph
// without a matrix product in a half type stays as it is.
absl::Status WidenHalves(TypedGraph& graph, const OpRegistry& ops, const ConstantFolder& fold);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_WIDEN_HALVES_H_
