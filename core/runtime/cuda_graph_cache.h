#ifndef OPSERVE_CORE_RUNTIME_CUDA_GRAPH_CACHE_H_
#define OPSERVE_CORE_RUNTIME_CUDA_GRAPH_CACHE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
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

  // Whether this run has replayed a recording.
  bool has_replayed() const { return has_replayed_; }

  // Drops all recordings. Call it when the arena moves, with the stream idle.
  void Clear() { plans_.clear(); }

 private:
  struct Group {
    std::unique_ptr<Recording> recording;
    uint64_t runs = 0;  // Without a recording.
    uint64_t next_attempt = 0;
  };

  struct Entry {
    std::weak_ptr<const void> lifetime;
    bool has_run = false;
    std::map<size_t, Group> groups;  // By their first steps.
  };

  Stream& stream_;
  bool has_replayed_ = false;
  std::vector<Entry> plans_;  // The most recently run is last.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_CUDA_GRAPH_CACHE_H_
