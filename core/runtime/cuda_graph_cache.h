#ifndef OPSERVE_CORE_RUNTIME_CUDA_GRAPH_CACHE_H_
#define OPSERVE_CORE_RUNTIME_CUDA_GRAPH_CACHE_H_

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/compiler/plan.h"
#include "core/kernel/device.h"

namespace opserve {

// Caches recorded kernel launches for the plans that one stream ran most recently. On a GPU these
// are CUDA graphs; any device that implements Stream::Record can use the cache. A recording holds
// addresses in the plan's weights and the worker's arena, and is valid while neither moves. Not
// thread-safe.
class CudaGraphCache {
 public:
  explicit CudaGraphCache(Stream& stream) : stream_(stream) {}

  // Starts a run of `plan`. Later calls of Enqueue belong to this run. The stream must be idle.
  void Begin(const Plan& plan);

  // Queues the group of device kernels that starts at `first_step`, by replaying its recording if
  // possible. `enqueue` queues the same kernels one by one.
  absl::Status Enqueue(size_t first_step, absl::FunctionRef<absl::Status()> enqueue);

  // Drops all recordings. Call it when the arena moves, with the stream idle.
  void Clear() { plans_.clear(); }

 private:
  struct Entry {
    std::weak_ptr<const void> lifetime;
    bool has_run = false;
    // Keyed by each group's first step. Null where recording has failed.
    std::vector<std::pair<size_t, std::unique_ptr<Recording>>> graphs;
  };

  Stream& stream_;
  std::vector<Entry> plans_;  // The most recently run is last.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_CUDA_GRAPH_CACHE_H_
