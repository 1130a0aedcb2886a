#ifndef OPSERVE_CORE_AUTOTUNE_SHAPE_INDEX_H_
#define OPSERVE_CORE_AUTOTUNE_SHAPE_INDEX_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/graph/problem.h"

namespace opserve {

class TuningCache;

// Which dimensions of a problem follow from the free sizes of a model's inputs. There is one flag
// for each dimension of each input, and then of each output. It is empty if none does.
using FreeSizes = std::vector<bool>;

// Finds the cache entries whose problems differ from a given one only in their sizes.
//
// An entry covers a range: the problems that differ from it only in free sizes, and whose work is
// within a factor of the square root of 2 of its own. Its timings count as theirs. Outside that
// range they are only a guess. Results depend on the contents of the cache alone, so replicas
// agree. Thread-safe.
class ShapeIndex {
 public:
  struct Neighbor {
    std::string problem;  // The text of its entry.
    double scale;         // The given problem's work divided by this one's.
    bool covers;
  };

  struct Result {
    // The few nearest entries, those that cover the problem first. Its own is not among them.
    std::vector<Neighbor> neighbors;
    // Equal for problems that are near enough for one measurement to serve them all.
    uint64_t range = 0;
  };

  explicit ShapeIndex(const TuningCache& cache) : cache_(cache) {}

  // `text` is that of `problem`.
  Result Find(const std::string& device, const Problem& problem, const std::string& text,
              const FreeSizes& free);

 private:
  struct Entry {
    Shape dims;  // Of all the tensors, one after another.
    std::vector<float> log_dims;
    double work = 0;  // 0 until it is first needed.
  };

  // The entries that have one pattern, by their texts.
  using Entries = std::map<std::string, Entry>;

  struct Index {
    absl::flat_hash_map<std::string, Entries> by_pattern;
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

#endif  // OPSERVE_CORE_AUTOTUNE_SHAPE_INDEX_H_
