#ifndef OPSERVE_CORE_COMPILER_MEMORY_PLANNER_H_
#define OPSERVE_CORE_COMPILER_MEMORY_PLANNER_H_

#include <cstddef>
#include <span>
#include <vector>

namespace opserve {

// Memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes;
  size_t first;
  size_t last;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // As the lifetimes.
  size_t bytes = 0;
};

// Places the lifetimes in one arena so that those that overlap in time do not in space.
ArenaLayout PlanArena(std::span<const Lifetime> lifetimes);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_MEMORY_PLANNER_H_
