#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_MEASUREMENT_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_MEASUREMENT_H_

#include <cstdint>
#include <string>

namespace opserve {

// What one tactic did on one problem.
struct Measurement {
  std::string tactic;
  std::string version;  // Of the tactic's provider.
  double seconds = 0;   // The median of the samples.
  double spread = 0;    // Their interquartile range.
  int64_t scratch_bytes = 0;
  std::string failure;  // Why it may not run; empty if it may.

  bool usable() const { return failure.empty(); }
};

// A measurement with its key, as it is stored.
struct CacheRow {
  std::string device;   // The fingerprint.
  std::string problem;  // The canonical text.
  std::string family;
  Measurement measurement;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_MEASUREMENT_H_
