#ifndef OPSERVE_CORE_AUTOTUNE_NEAREST_SHAPES_H_
#define OPSERVE_CORE_AUTOTUNE_NEAREST_SHAPES_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/autotune/cache/measurement.h"

namespace opserve {

class TuningCache;

// Finds the tuned problem that differs least from another, and only in the dimensions of tensors
// that are not constant. The answer depends on the cache's entries alone. Thread-safe.
class NearestShapes {
 public:
  explicit NearestShapes(const TuningCache& cache) : cache_(cache) {}

  // Its measurements, with their times scaled to the size of `problem`. None if nothing is near.
  std::vector<Measurement> Find(const std::string& device, const std::string& family,
                                const std::string& problem);

 private:
  // The logarithms of the dimensions, by problem.
  using Relatives = std::map<std::string, std::vector<float>>;

  struct Index {
    absl::flat_hash_map<std::string, Relatives> by_outline;
    uint64_t generation = 0;
    size_t additions = 0;
    size_t rebuild_at = 0;
  };

  Index& CurrentIndex(const std::string& device, const std::string& family);

  const TuningCache& cache_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, Index> indexes_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_NEAREST_SHAPES_H_
