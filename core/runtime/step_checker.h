#ifndef OPSERVE_CORE_RUNTIME_STEP_CHECKER_H_
#define OPSERVE_CORE_RUNTIME_STEP_CHECKER_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/compiler/plan.h"
#include "core/tensor/memory_checks.h"

namespace opserve {

// Implements --check-memory for one run of a plan. Each host kernel runs twice. Its outputs, its
// scratch memory and the unused parts of the arena are filled with finite numbers before the first
// run, and with NaN before the second. The kernel must give the same bytes both times, and write
// nowhere but to its outputs and scratch memory. Not thread-safe.
class StepChecker {
 public:
  // `addresses` are those of the plan's storages. `buffers` hold its feeds and results.
  StepChecker(const Plan& plan, std::span<std::byte* const> addresses, std::byte* arena,
              std::vector<Buffer> buffers);

  // `run` runs the plan's step number `index`, and waits for it. Faults are INTERNAL.
  absl::Status Check(size_t index, absl::FunctionRef<absl::Status()> run) const;

 private:
  using Memory = std::span<std::byte>;

  // The arena during one step.
  struct ArenaUse {
    std::vector<Memory> values;
    std::vector<Memory> gaps;
  };

  Memory MemoryOf(StorageId id) const;
  ArenaUse UseAt(size_t index) const;
  // The memory in use that the step must not change.
  std::vector<Memory> ReadOnlyMemory(const Step& step, const ArenaUse& use) const;
  absl::Status RunWith(FillPattern pattern, const Step& step, const ArenaUse& use,
                       absl::FunctionRef<absl::Status()> run) const;
  std::string Locate(const std::byte* address, const Step& step) const;

  const Plan& plan_;
  const std::span<std::byte* const> addresses_;
  std::byte* const arena_;
  const std::vector<Buffer> buffers_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_STEP_CHECKER_H_
