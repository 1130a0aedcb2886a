#ifndef OPSERVE_CORE_COMPILER_DRAFT_H_
#define OPSERVE_CORE_COMPILER_DRAFT_H_

#include <span>
#include <vector>

#include "core/compiler/kernel_chooser.h"
#include "core/compiler/layout_choice.h"

namespace opserve {

// All that is chosen for a graph before its plan is built.
struct Draft {
  std::vector<Choices> choices;  // As the nodes. Empty for a view, and a node with no work.
  LayoutChoice layouts;

  // The choices, as ChooseLayouts takes them.
  std::vector<std::vector<LayoutOption>> LayoutOptions(const TypedGraph& graph) const;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_DRAFT_H_
