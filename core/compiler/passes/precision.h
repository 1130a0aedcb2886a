#ifndef OPSERVE_CORE_COMPILER_PASSES_PRECISION_H_
#define OPSERVE_CORE_COMPILER_PASSES_PRECISION_H_

#include "absl/functional/function_ref.h"
#include "core/base/status.h"
#include "core/compiler/passes/constant_folder.h"
#include "core/graph/op_registry.h"
#include "core/graph/typed_graph.h"

namespace opserve {

struct PrecisionContext {
  Precision precision;
  bool deterministic;
  const OpRegistry& ops;
  ConstantFolder fold;
  absl::FunctionRef<bool(const Problem&)> has_kernel;  // Asked of the target device.
};

// Sets each problem's math mode. For float16 and bfloat16 it also moves to that type the float32
// ops that tolerate it, and inserts casts where the types meet. The graph's inputs and outputs keep
// their types.
absl::Status ApplyPrecision(TypedGraph& graph, const PrecisionContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_PRECISION_H_
