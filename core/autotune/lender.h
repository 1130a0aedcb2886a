#ifndef OPSERVE_CORE_AUTOTUNE_LENDER_H_
#define OPSERVE_CORE_AUTOTUNE_LENDER_H_

#include "absl/functional/function_ref.h"
#include "core/kernel/device.h"

namespace opserve {

// Lends the threads and streams that serve requests to a measurement, for one short run at a time.
class Lender {
 public:
  virtual ~Lender() = default;

  // Waits for its turn, then calls `time` with a stream of `device`, perhaps on another thread.
  virtual absl::StatusOr<double> Time(const Device& device,
                                      absl::FunctionRef<absl::StatusOr<double>(Stream&)> time) = 0;

  // Calls `sample`, which takes one turn, again if other work has disturbed that turn.
  virtual absl::StatusOr<double> Undisturbed(
      absl::FunctionRef<absl::StatusOr<double>()> sample) = 0;

  // How long the turns so far have lasted, without the waits for them.
  virtual double seconds_lent() const = 0;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_LENDER_H_
