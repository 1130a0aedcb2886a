#ifndef OPSERVE_CORE_OPS_RECURRENT_H_
#define OPSERVE_CORE_OPS_RECURRENT_H_

#include <cstdint>

#include "core/base/status.h"
#include "core/graph/problem.h"

namespace opserve {

// A recurrence problem. Its inputs are Gates, Weight and Bias, then any others.
struct RecurrenceParams {
  enum class Cell : uint8_t { kLstm, kGru, kTanh, kRelu };

  explicit RecurrenceParams(const Problem& problem);

  // The position in the sequence that `direction` visits at its `step`.
  int64_t TimeAt(int64_t direction, int64_t step) const {
    return reverse || direction == 1 ? steps - 1 - step : step;
  }

  // `values` are those of the input SequenceLength.
  absl::Status CheckLengths(const int64_t* values) const;

  Cell cell = Cell::kTanh;
  int64_t steps;
  int64_t batch;
  int64_t directions;
  int64_t hidden;
  int64_t width;  // Of all the gates together.
  bool reverse;
  bool linear_before_reset;
  bool onnx;

  // Where each gate starts within that width.
  int64_t input_gate = 0;
  int64_t forget_gate;
  int64_t output_gate;
  int64_t reset_gate;
  int64_t update_gate;
  int64_t new_gate;

  // Positions among the inputs, or -1.
  int initial_hidden;
  int initial_cell;
  int peepholes;
  int lengths;  // Always int64.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_RECURRENT_H_
