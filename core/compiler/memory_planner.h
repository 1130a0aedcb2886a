#ifndef OPSERVE_CORE_COMPILER_MEMORY_PLANNER_H_
#define OPSERVE_CORE_COMPILER_MEMORY_PLANNER_H_

#include <cstddef>
#include <span>
#include <vector>

namespace opserve {

class StorageAliasing;
struct Plan;

// Memory that is in use from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes;
  size_t first;
  size_t last;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // One for each lifetime.
  size_t bytes = 0;
};

// Gives each lifetime an offset in one arena, so that two that are live at once share no bytes.
ArenaLayout PlanArena(std::span<const Lifetime> lifetimes);

// Lets the plan's storages share memory where `aliasing` allows, and gives them their offsets.
void PlaceStorages(const StorageAliasing& aliasing, Plan& plan);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_MEMORY_PLANNER_H_
