#ifndef OPSERVE_CORE_COMPILER_PLAN_H_
#define OPSERVE_CORE_COMPILER_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/compiler/kernel_chooser.h"
#include "core/kernel/kernel.h"

namespace opserve {

using StorageId = int32_t;
inline constexpr StorageId kNoStorage = -1;

// Memory that steps read and write. Views of one tensor share it.
struct Storage {
  enum class Kind : uint8_t {
    kFeed,
    kConstant,
    kResult,  // An output. It is allocated for each run, since the caller keeps it.
    kHostArena,
    kDeviceArena,
  };

  Kind kind;
  size_t bytes = 0;
  size_t offset = 0;  // In its arena.
  Buffer constant;
};

// One kernel, or one transfer between the host and the device.
struct Step {
  enum class Kind : uint8_t { kHostKernel, kDeviceKernel, kUpload, kDownload };

  Kind kind;
  std::unique_ptr<Kernel> kernel;
  std::vector<StorageId> inputs;  // kNoStorage for those that the kernel has packed.
  std::vector<StorageId> outputs;
  StorageId scratch = kNoStorage;
  std::string label;
  std::string problem;
  std::string tactic;
  RunnerUp runner_up;
};

// Records how a plan's kernels were chosen, for responses and statistics.
struct PlanRecord {
  Strings tactics;    // The tactics of the tunable steps.
  Strings fallbacks;  // The ops that are not on the device or backend that was asked for.
  // The autotune lookups that a run counts. They differ because the first request may have had to
  // measure, and later ones find the results in the cache.
  Lookups first_lookups;
  Lookups later_lookups;
  double saved_seconds = 0;  // Per run, compared with the default tactics.
  std::string versions;      // The version of each step's provider, one per line.
};

// A segment of a model, compiled for one set of input types. Immutable, and shared by requests.
struct Plan {
  struct Output {
    TensorType type;
    StorageId storage;
  };

  // A part of an arena, and the steps during which it holds a value.
  struct Slot {
    size_t offset;
    size_t bytes;
    size_t first_step;
    size_t last_step;
  };

  std::vector<Storage> storages;
  std::vector<Step> steps;
  std::vector<StorageId> feeds;
  std::vector<Output> outputs;
  size_t host_arena_bytes = 0;
  size_t device_arena_bytes = 0;
  std::vector<Slot> host_slots;  // By offset. Only with --check-memory.

  PlanRecord record;
  size_t bytes = 0;  // An estimate of the memory that only this plan holds.
  // Caches that keep data for this plan, such as CudaGraphCache, hold a weak pointer to this and so
  // see when the plan is destroyed.
  std::shared_ptr<const void> lifetime = std::make_shared<char>();
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_H_
