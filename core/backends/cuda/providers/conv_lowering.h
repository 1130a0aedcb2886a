#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_CONV_LOWERING_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_CONV_LOWERING_H_

#include <optional>
#include <string>
#include <vector>

#include "core/backends/cuda/providers/libraries.h"
#include "core/backends/cuda/providers/sequence.h"

namespace opserve::cuda {

// One way to express a conv2d or conv2d_transpose problem as a cuDNN convolution, with any copies
// before and after it. Its parts run in the order of these members.
struct ConvLowering {
  std::optional<ImagePadding> pad_filter;  // Once, on the host.
  std::optional<ImagePadding> pad_input;
  DnnConv conv;
  std::vector<Address> operands;  // Of the convolution's steps.
  std::optional<ImagePadding> crop_output;
  Epilogue rest;  // The steps that our own pointwise kernel applies.

  std::string settings;  // "name=value,...", unique among the problem's lowerings.
  Layout input_layout;
  size_t max_engines;
  double handicap = 1;
  bool fallback_only = false;  // Used only if no earlier lowering has an engine.
};

// Returns the problem's lowerings, with the default first. `layout` is that of the output.
std::vector<ConvLowering> ConvLowerings(const Problem& problem, Layout layout);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_CONV_LOWERING_H_
