#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_WINDOW_DIMS_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_WINDOW_DIMS_H_

#include <oneapi/dnnl/dnnl.hpp>

#include "core/ops/window.h"

namespace opserve::onednn {

// A window as oneDNN's arguments.
struct WindowDims {
  explicit WindowDims(const Window& window) {
    // The size of oneDNN's generated code grows with each of these.
    constexpr int64_t kLargest = 256;
    for (const WindowAxis& axis : window) {
      kernel.push_back(axis.kernel);
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation - 1);  // oneDNN counts the gaps.
      before.push_back(axis.pad_before);
      after.push_back(axis.pad_after);
      modest &= axis.extent() <= kLargest && axis.stride <= kLargest &&
                axis.pad_before <= kLargest && axis.pad_after <= kLargest;
    }
  }

  dnnl::memory::dims kernel;
  dnnl::memory::dims strides;
  dnnl::memory::dims dilations;
  dnnl::memory::dims before;
  dnnl::memory::dims after;
  bool modest = true;
};

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_WINDOW_DIMS_H_
