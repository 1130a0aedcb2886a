#ifndef OPSERVE_CORE_COMPILER_STORAGE_ALIASING_H_
#define OPSERVE_CORE_COMPILER_STORAGE_ALIASING_H_

#include <cstddef>
#include <vector>

#include "core/compiler/plan.h"

namespace opserve {

// Lets a plan's storages share memory, in two ways. A concatenation, split or slice whose pieces
// are contiguous needs no step, because the pieces can lie inside the whole tensor. A pointwise
// step on the CPU can overwrite an input that no later step reads, which is already in the cache.
// Not thread-safe.
class StorageAliasing {
 public:
  // Where a storage lies: at `offset` bytes into the storage `root`.
  struct Alias {
    StorageId root;
    size_t offset;
  };

  // What a tactic of an op allows, in whichever step it runs.
  struct Chances {
    Chances() = default;
    Chances(const BoundOp& op, const Candidate& kernel);

    bool is_concat = false;
    // Where each piece starts in the whole tensor. Empty unless they are all contiguous.
    std::vector<size_t> offsets;
    std::vector<size_t> overwritable_inputs;
  };

  // Call it for each kernel step, with the step's index in the plan. `chances` must outlive this.
  void AddStep(const Chances& chances, size_t step);

  // Removes the copy steps whose operands are all in one arena. Returns an alias for each storage.
  // One that lies in no other storage is its own root.
  std::vector<Alias> Apply(Plan& plan) const;

 private:
  struct CopyStep {
    size_t step;
    const Chances* chances;
  };

  struct InPlaceStep {
    size_t step;
    size_t input;
  };

  void RemoveCopies(Plan& plan, std::vector<Alias>& aliases) const;
  void AliasInPlaceSteps(const Plan& plan, std::vector<Alias>& aliases) const;

  std::vector<CopyStep> copies_;
  std::vector<InPlaceStep> in_place_steps_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_STORAGE_ALIASING_H_
