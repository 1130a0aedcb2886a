#ifndef OPSERVE_CORE_COMPILER_JOINED_STEPS_H_
#define OPSERVE_CORE_COMPILER_JOINED_STEPS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "core/base/lru_cache.h"
#include "core/compiler/plan.h"

// A product or a convolution with constant weights computes each row of its output from the same
// row of its inputs. So the rows of several requests can be joined, and go through the weights in
// one pass. A row is a row of the left matrix, or an image.

namespace opserve {

struct JoinableStep {
  // What the steps of one op have in common.
  struct Form {
    std::string text;  // The problem for one row, and the layouts.
    Problem problem;   // Likewise. Its constants are those of any one of the steps.
    size_t axis;       // That of the rows.
    std::vector<size_t> input_row_bytes;  // 0 for an input that all rows share.
    size_t output_row_bytes;
  };

  bool CanJoin(const JoinableStep& other) const {
    return constants == other.constants && form->text == other.form->text;
  }

  size_t index;  // In its plan.
  int64_t rows;
  std::shared_ptr<const Form> form;
  absl::InlinedVector<const std::byte*, 4> constants;  // The data of the inputs that rows share.
};

struct JoinableSteps {
  // The steps that write a storage and that last read it.
  struct Lifetime {
    size_t first;
    size_t last;
  };

  std::vector<JoinableStep> steps;  // In the plan's order.
  // For those of their operands that a run may keep anywhere, and not only in its arena.
  absl::flat_hash_map<StorageId, Lifetime> movable;
  size_t weight_bytes = 0;
  // How often these steps use each of their weights, on average. For a text model, that is the
  // number of tokens.
  int64_t weight_uses = 0;
};

// Returns the steps on `device` whose weights are large enough to repay copying their rows.
JoinableSteps FindJoinableSteps(const Plan& plan, const DeviceInfo& device);

// The tactics and kernels that have run joined steps of one compiled graph. Thread-safe.
class JoinedKernels {
 public:
  struct Choice {
    // It has no provider if it would need other layouts, or another library's copy of the weights.
    Candidate candidate{};
    uint64_t cache_generation = 0;
  };

  // Chooses a tactic for `rows` rows of a plan's step, under the same rules as for any other
  // problem. It chooses again when the autotune cache has changed.
  std::shared_ptr<const Choice> Choose(const Plan& plan, const JoinableStep& step, int64_t rows,
                                       const CompileContext& context);

  // Returns null if the tactic cannot run on that step's inputs.
  absl::StatusOr<std::shared_ptr<const Kernel>> Prepare(const Plan& plan, const JoinableStep& step,
                                                        int64_t rows, const Candidate& candidate,
                                                        ExecutionSite site);

 private:
  LruCache<const Choice> choices_{size_t{4} << 20};
  LruCache<const Kernel> kernels_{size_t{8} << 20};
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_JOINED_STEPS_H_
