#ifndef OPSERVE_CORE_COMPILER_PLAN_RECORD_H_
#define OPSERVE_CORE_COMPILER_PLAN_RECORD_H_

#include <string>

#include "core/graph/typed_graph.h"
#include "core/compiler/kernel_chooser.h"
#include "core/autotune/cache/lookups.h"

namespace opserve {

// How a plan's kernels were chosen.
struct PlanRecord {
  // Notes that a step runs option number `option` of `choices`.
  void Add(const TypedNode& node, const Choices& choices, size_t option);

  Strings tactics;    // Of the tunable steps.
  Strings fallbacks;  // The ops that are not on the device or backend that was asked for.
  // The first request on a plan may have had to measure; those after it find that done.
  Lookups first_lookups;
  Lookups later_lookups;
  double saved_seconds = 0;  // In each run, against the default tactics.
  std::string versions;      // Of every step's provider.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_RECORD_H_
