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

class Documents;

// The form of a request: no tensor's data is in it.
struct HotShape {
  RunOptions options;
  std::vector<std::pair<std::string, TensorType>> feeds;
  double uses = 0;
};

// Counts which shapes each model is run on, and keeps the counts for later starts. Thread-safe.
class HotShapes {
 public:
  explicit HotShapes(Documents& stored) : stored_(stored) {}

  void Record(const std::string& handle, const NamedTensors& feeds, const RunOptions& options);

  // Frees the model's counts. What is stored stays.
  void Forget(const std::string& handle);

  // The hottest first. Those that are stored in an unknown form are left out.
  std::vector<HotShape> Of(const std::string& handle) const;

 private:
  struct Tally {
    double earlier_uses = 0;  // As stored when this server first saw the shape.
    uint64_t uses = 0;
  };

  Documents& stored_;
  std::mutex mutex_;
  absl::flat_hash_map<std::string, absl::flat_hash_map<std::string, Tally>> tallies_;  // By handle.
  size_t size_ = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_HOT_SHAPES_H_
