#ifndef OPSERVE_CORE_COMPILER_SHARED_STORAGE_H_
#define OPSERVE_CORE_COMPILER_SHARED_STORAGE_H_

#include <cstddef>
#include <vector>

#include "core/graph/typed_graph.h"
#include "core/kernel/kernel_registry.h"
#include "core/compiler/plan.h"

namespace opserve {

// Does away with the steps that join or cut tensors whose pieces are contiguous, by placing the
// pieces inside the whole. Lets the CPU's pointwise steps write over an input that they are the
// last to read, which is in the cache.
class SharedStorage {
 public:
  struct Place {
    StorageId whole;
    size_t offset;
  };

  // Takes note of the plan's step number `step`, if it is such a step.
  void Consider(const TypedNode& node, const Candidate& kernel, size_t step);

  // Removes those steps whose operands are all in one arena. Returns, for each storage, the
  // outermost one that holds it, which may be itself.
  std::vector<Place> Apply(Plan& plan) const;

 private:
  struct Copy {
    size_t step;
    bool joins;
    std::vector<size_t> offsets;  // Of each piece in the whole.
  };

  struct Overwrite {
    size_t step;
    size_t input;
  };

  void ConsiderCopy(const TypedNode& node, const Tactic& tactic, size_t step);
  void RemoveCopies(Plan& plan, std::vector<Place>& places) const;
  void PlaceOverwrites(const Plan& plan, std::vector<Place>& places) const;

  std::vector<Copy> copies_;
  std::vector<Overwrite> overwrites_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_SHARED_STORAGE_H_
