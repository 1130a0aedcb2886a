#ifndef OPSERVE_CORE_COMPILER_PASSES_SIMPLIFY_H_
#define OPSERVE_CORE_COMPILER_PASSES_SIMPLIFY_H_

#include <functional>

#include "core/base/status.h"
#include "core/compiler/passes/constant_folder.h"
#include "core/graph/typed_graph_builder.h"

namespace opserve {

struct SimplifyContext {
  const OpRegistry& ops;
  HostAllocator& allocator;
  Evaluator evaluate;
  ConstantFolder fold;
  // Whether a kernel other than the reference takes the problem where the request wants it.
  std::function<bool(const Problem&)> has_fast_kernel;
};

// Replaces groups of ops by fewer or cheaper ones, and folds what it can into weights. It expects
// the graph that Specialize gives, without epilogues.
absl::Status Simplify(TypedGraph& graph, const SimplifyContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PASSES_SIMPLIFY_H_
