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

// Estimates the timings of an unmeasured problem from the most similar measured one. The two may
// differ only in the dimensions of non-constant tensors. The result depends only on the contents of
// the cache, so replicas agree. Thread-safe.
class NearestShapes {
 public:
  explicit NearestShapes(const TuningCache& cache) : cache_(cache) {}

  // Returns the nearest problem's measurements, with times scaled by the ratio of the output sizes.
  // The result is empty if no problem is near enough.
  std::vector<Measurement> Find(const std::string& device, const std::string& family,
                                const std::string& problem);

 private:
  // Maps a problem's text to the logarithms of its variable dimensions.
  using DimsByProblem = std::map<std::string, std::vector<float>>;

  struct Index {
    absl::flat_hash_map<std::string, DimsByProblem> by_pattern;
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
