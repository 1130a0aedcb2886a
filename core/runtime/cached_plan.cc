#include "core/runtime/cached_plan.h"

#include "core/compiler/joined_steps.h"

namespace opserve {

const JoinableSteps& CachedPlan::joinable() const {
  const std::scoped_lock lock(mutex);
  if (found_joinable == nullptr) {
    found_joinable =
        std::make_shared<JoinableSteps>(FindJoinableSteps(plan, recipe.options.device->info()));
  }
  return *found_joinable;
}

}  // namespace opserve
