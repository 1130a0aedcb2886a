#ifndef OPSERVE_CORE_COMPILER_PLAN_H_
#define OPSERVE_CORE_COMPILER_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/kernel/kernel.h"
#include "core/compiler/plan_record.h"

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
  RunnerUp runner_up;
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
  size_t bytes = 0;  // About how much memory it alone holds.
  // Lets what is kept for the plan elsewhere, such as a recording, see when the plan has gone.
  std::shared_ptr<const void> lifetime = std::make_shared<char>();
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_H_
