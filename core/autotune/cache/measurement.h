#ifndef OPSERVE_CORE_AUTOTUNE_CACHE_MEASUREMENT_H_
#define OPSERVE_CORE_AUTOTUNE_CACHE_MEASUREMENT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace opserve {

// The time of a tactic that gave right results, but that other work disturbed whenever it was
// timed. Any real time is shorter, and so wins when entries merge.
inline constexpr double kUntimed = 1e6;

// The result of timing one tactic on one problem.
struct Measurement {
  std::string tactic;
  std::string version;  // The version of the tactic's provider.
  double seconds = 0;   // The median of the samples.
  double spread = 0;    // Their interquartile range.
  int64_t scratch_bytes = 0;
  std::string failure;  // Why the tactic must not run. Empty if it is usable.

  bool usable() const { return failure.empty(); }
  bool untimed() const { return seconds >= kUntimed; }
};

// The `failure` of the tactic that was running when its device was lost.
inline constexpr std::string_view kDeviceLost = "the device was lost while it ran";

// A measurement with its key, as it is stored.
struct CacheRow {
  std::string device;   // The fingerprint.
  std::string problem;  // The canonical text.
  std::string family;
  Measurement measurement;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_CACHE_MEASUREMENT_H_
