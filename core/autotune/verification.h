#ifndef OPSERVE_CORE_AUTOTUNE_VERIFICATION_H_
#define OPSERVE_CORE_AUTOTUNE_VERIFICATION_H_

#include <vector>

#include "core/base/status.h"
#include "core/autotune/probes.h"
#include "core/autotune/test_bench.h"

namespace opserve {

// What the reference kernel gives for a problem's test data, with and without its probes.
class Verifier {
 public:
  static absl::StatusOr<Verifier> Create(TestBench& bench, const Candidate& reference);

  // INTERNAL if the trial disagrees. `bench` has the same problem and inputs, on any device.
  absl::Status Check(TestBench& bench, const TestBench::Trial& trial) const;

 private:
  // Of one output.
  struct Expected {
    Tensor ordinary;
    Tensor extreme;  // Not set without probes.
    double typical;
  };

  Probes probes_;
  std::vector<Expected> expected_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_VERIFICATION_H_
