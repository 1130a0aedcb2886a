#ifndef OPSERVE_CORE_OPS_CONV_H_
#define OPSERVE_CORE_OPS_CONV_H_

#include <cstdint>

#include "core/graph/problem.h"
#include "core/ops/window.h"

namespace opserve {

// A conv2d or conv2d_transpose problem. Its inputs are the image and the filter, then any others.
struct ConvParams {
  explicit ConvParams(const Problem& problem);

  bool transposed;
  int64_t batch;
  int64_t groups;
  int64_t group_inputs;  // Channels per group.
  int64_t group_outputs;
  Window window;
  int bias;  // Its position among the inputs, or -1.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_OPS_CONV_H_
