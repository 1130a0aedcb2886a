#ifndef OPSERVE_CORE_COMPILER_PLAN_H_
#define OPSERVE_CORE_COMPILER_PLAN_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/compiler/bound_graph.h"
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
  // It is a piece of another storage or has such pieces, so no step copies between them.
  bool nested = false;
  // A feed whose bytes this storage starts with. A result may then be that feed's own memory, if it
  // has room for the rest.
  StorageId prefix = kNoStorage;
  bool used_on_host = false;  // Something other than a transfer reads or writes it on the host.
};

// One kernel, or one transfer between the host and the device.
struct Step {
  enum class Kind : uint8_t { kHostKernel, kDeviceKernel, kUpload, kDownload };

  using Storages = absl::InlinedVector<StorageId, 4>;

  std::string_view tactic() const {
    return option == nullptr ? std::string_view() : option->candidate.tactic.id;
  }

  Kind kind;
  StorageId scratch = kNoStorage;
  size_t node = 0;                       // Its position in Plan::kernels.
  const Kernel* kernel = nullptr;        // Null for a transfer.
  const KernelOption* option = nullptr;  // Likewise.
  Storages inputs;                       // kNoStorage for those that the kernel has packed.
  Storages outputs;
  std::string_view label;
  std::string_view problem;
};

// A kernel, and what it was prepared for.
struct PreparedKernel {
  std::shared_ptr<const Kernel> kernel;
  const BoundOp* op = nullptr;
  const KernelOption* option = nullptr;
};

// Records how a plan's kernels were chosen, for responses and statistics.
struct PlanRecord {
  Strings tactics;    // The tactics of the tunable steps.
  Strings fallbacks;  // The ops that are not on the device or backend that was asked for.
  Strings slow_ops;   // The heavy ops that run on a reference kernel, though none was asked for.
  // The ops that count in the hit rate, each with its number of steps.
  std::vector<std::pair<const BoundOp*, uint64_t>> counted;
  double seconds = 0;        // Per run, measured or estimated.
  double saved_seconds = 0;  // Per run, compared with the default tactics.
  // A hash of the steps' problems, their tactics and the versions of their libraries.
  uint64_t checksum = 0;
};

// A compiled graph, bound to one set of sizes. Immutable, and shared by requests.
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
  size_t result_bytes = 0;
  std::vector<Slot> host_slots;  // By offset. Only with --check-memory.

  // These own what the steps point to.
  std::shared_ptr<const CompiledGraph> graph;
  BoundOps ops;
  std::vector<PreparedKernel> kernels;  // One for each node of `graph`, and then the reorders'.
  std::shared_ptr<const std::deque<std::string>> texts;

  PlanRecord record;
  size_t bytes = 0;  // An estimate of its memory, without the compiled graph and the weights.
  // Caches that keep data for this plan, such as CudaGraphCache, hold a weak pointer to this and so
  // see when the plan is destroyed.
  std::shared_ptr<const void> lifetime = std::make_shared<char>();
};

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_PLAN_H_
