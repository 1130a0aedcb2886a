#ifndef OPSERVE_CORE_COMPILER_STORAGE_ALIASING_H_
#define OPSERVE_CORE_COMPILER_STORAGE_ALIASING_H_

#include <cstddef>
#include <vector>

#include "core/compiler/plan.h"
#include "core/graph/typed_graph.h"
#include "core/kernel/kernel_registry.h"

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

  // Call it for each kernel step, with the step's index in the plan.
  void AddStep(const TypedNode& node, const Candidate& kernel, size_t step);

  // Removes the copy steps whose operands are all in one arena. Returns an alias for each storage.
  // One that lies in no other storage is its own root.
  std::vector<Alias> Apply(Plan& plan) const;

 private:
  struct CopyStep {
    size_t step;
    bool is_concat;
    std::vector<size_t> offsets;  // Where each piece starts in the whole tensor.
  };

  struct InPlaceStep {
    size_t step;
    size_t input;
  };

  void AddCopyStep(const TypedNode& node, const Tactic& tactic, size_t step);
  void RemoveCopies(Plan& plan, std::vector<Alias>& aliases) const;
  void AliasInPlaceSteps(const Plan& plan, std::vector<Alias>& aliases) const;

  std::vector<CopyStep> copies_;
  std::vector<InPlaceStep> in_place_steps_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_STORAGE_ALIASING_H_
