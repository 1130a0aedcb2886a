#ifndef OPSERVE_CORE_AUTOTUNE_VERDICTS_H_
#define OPSERVE_CORE_AUTOTUNE_VERDICTS_H_

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>

#include "core/autotune/cache/tuning_cache.h"
#include "core/kernel/kernel_registry.h"

namespace opserve {

// Records which kernels and library engines have matched the reference on each kind of device. A
// verdict holds for every shape of one op and dtype. It is kept in the autotune cache, and also in
// memory, so that it lasts as long as the process in any tuning mode. Thread-safe.
class Verdicts {
 public:
  static constexpr std::string_view kFamily = "check";

  explicit Verdicts(TuningCache& cache) : cache_(cache) {}

  // Whether the candidate's engine, or its kernel if it has none, has passed. Nothing if it has
  // not been checked.
  std::optional<bool> Passed(const Device& device, const Problem& problem,
                             const Candidate& candidate);

  // `result` is what the check gave. Only an INTERNAL error is stored as the code's own fault. Any
  // other counts until the process ends.
  void Add(const Device& device, const Problem& problem, const Candidate& candidate,
           const absl::Status& result);

  // A line for each failure that this process has met on the kind of device.
  Strings Failures(const Device& device) const;

  // For a tactic that cannot run one problem, which says nothing of its engine.
  void Exclude(const Device& device, const std::string& problem, const Candidate& candidate);
  bool IsExcluded(const Device& device, const std::string& problem,
                  const Candidate& candidate) const;

 private:
  // A device's fingerprint, the text of a cache entry, and a row of it.
  using Key = std::tuple<std::string, std::string, std::string>;

  static Key KeyOf(const Device& device, const Problem& problem, const Candidate& candidate);

  TuningCache& cache_;
  mutable std::mutex mutex_;
  std::map<Key, std::string> failures_;  // Empty for a pass.
  std::set<Key> excluded_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_VERDICTS_H_
