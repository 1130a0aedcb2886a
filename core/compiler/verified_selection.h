#ifndef OPSERVE_CORE_COMPILER_VERIFIED_SELECTION_H_
#define OPSERVE_CORE_COMPILER_VERIFIED_SELECTION_H_

#include "core/compiler/selection.h"

namespace opserve {

// Whether a library's engine would run the option without ever having been verified on the kind of
// device, either by the tuner or by CheckEngine.
bool NeedsCheck(const Problem& problem, const KernelChoices& choices, const KernelOption& option,
                const CompileContext& context);

// As Select, but it checks each chosen engine that NeedsCheck, and chooses again if one fails. With
// `exact` it checks every chosen tactic of a library on the very problem that it will run.
absl::StatusOr<Selection> SelectVerified(const CompiledGraph& compiled, const Sizes& sizes,
                                         const CompileContext& context, const BoundOps* previous,
                                         bool exact);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_VERIFIED_SELECTION_H_
