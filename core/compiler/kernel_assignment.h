#ifndef OPSERVE_CORE_COMPILER_KERNEL_ASSIGNMENT_H_
#define OPSERVE_CORE_COMPILER_KERNEL_ASSIGNMENT_H_

#include <vector>

#include "core/compiler/kernel_chooser.h"
#include "core/compiler/layout_choice.h"

namespace opserve {

// The tactic and layouts that each node of a graph gets. PlanBuilder makes a plan from it.
struct KernelAssignment {
  // One for each node. It has no options if the node is a view or its outputs are empty.
  std::vector<KernelChoices> choices;
  LayoutChoice layouts;

  // Converts `choices` to the form that ChooseLayouts takes.
  std::vector<std::vector<LayoutOption>> LayoutOptions(const TypedGraph& graph) const;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_KERNEL_ASSIGNMENT_H_
