#ifndef OPSERVE_CORE_RUNTIME_HOT_SHAPES_H_
#define OPSERVE_CORE_RUNTIME_HOT_SHAPES_H_

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/runtime/request.h"

namespace opserve {

class ReplicatedStore;

// The input types and options of a request, without tensor data, and how often they were used.
struct HotShape {
  RunOptions options;
  std::vector<std::pair<std::string, TensorType>> feeds;
  double uses = 0;
};

// Counts the shapes that each model runs on. The counts are stored with the autotune cache, so that
// a later start can build those plans first. Thread-safe.
class HotShapes {
 public:
  explicit HotShapes(ReplicatedStore& stored) : stored_(stored) {}

  void Record(const std::string& handle, const NamedTensors& feeds, const RunOptions& options);

  // Frees the model's counters in memory. The stored counts stay.
  void Forget(const std::string& handle);

  // Returns the stored shapes, the most used first. Entries in an unknown format are skipped.
  std::vector<HotShape> ForModel(const std::string& handle) const;

 private:
  struct Counter {
    double earlier_uses = 0;  // The stored count when this server first saw the shape.
    uint64_t uses = 0;
  };

  ReplicatedStore& stored_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, Counter>>
      counters_;  // By handle.
  size_t size_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_HOT_SHAPES_H_
