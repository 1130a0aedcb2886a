#ifndef OPSERVE_CORE_RUNTIME_CALIBRATION_H_
#define OPSERVE_CORE_RUNTIME_CALIBRATION_H_

#include <span>

#include "absl/functional/function_ref.h"
#include "core/runtime/budget_choices.h"
#include "core/runtime/request.h"

namespace opserve {

// One run of a sample while a choice is made.
struct Trial {
  const NamedTensors& feeds;
  Precision precision;
  std::shared_ptr<const Rounding> rounding;
  bool tune = false;  // The missing measurements are taken first.
  bool profile = false;
};

// What Calibrate needs of the engine.
struct CalibrationContext {
  const DeviceInfo& device;
  absl::FunctionRef<absl::StatusOr<RunResult>(const Trial&)> run;
  absl::FunctionRef<void(const Rounding&)> drop_plans;
};

// The largest RelativeError among the outputs.
double ErrorOf(const NamedTensors& actual, const NamedTensors& exact);

// Finds the fastest way to compute whose error on the samples is well within `max_error`. Returns
// INVALID_ARGUMENT if the samples' outputs cannot show an error.
absl::StatusOr<BudgetChoice> Calibrate(std::span<const NamedTensors> samples, double max_error,
                                       const CalibrationContext& context);

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_CALIBRATION_H_
