#ifndef OPSERVE_CORE_RUNTIME_PLAN_H_
#define OPSERVE_CORE_RUNTIME_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/kernel/kernel.h"
#include "core/tuning/lookups.h"

namespace opserve {

using StorageId = int32_t;
inline constexpr StorageId kNoStorage = -1;

// Memory that steps read and write. Views of one tensor share it.
struct Storage {
  enum class Kind : uint8_t {
    kFeed,
    kConstant,
    kResult,  // Allocated for each run, since it leaves with the caller.
    kHostArena,
    kDeviceArena,
  };

  Kind kind;
  size_t bytes = 0;
  size_t offset = 0;  // In its arena.
  Buffer constant;
};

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
};

// A segment of a model, compiled for one set of input types. Immutable, and shared by requests.
struct Plan {
  struct Output {
    TensorType type;
    StorageId storage;
  };

  std::vector<Storage> storages;
  std::vector<Step> steps;
  std::vector<StorageId> feeds;
  std::vector<Output> outputs;
  size_t host_arena_bytes = 0;
  size_t device_arena_bytes = 0;

  Strings tactics;    // Of the tunable steps.
  Strings fallbacks;  // The ops that are not on the device or backend that was asked for.
  // The request that builds the plan may have had to measure; those after it find that done.
  Lookups first_lookups;
  Lookups later_lookups;

  size_t bytes = 0;  // About how much memory it alone holds.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_PLAN_H_
