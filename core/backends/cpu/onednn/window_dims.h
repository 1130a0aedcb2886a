#ifndef OPSERVE_CORE_BACKENDS_CPU_ONEDNN_WINDOW_DIMS_H_
#define OPSERVE_CORE_BACKENDS_CPU_ONEDNN_WINDOW_DIMS_H_

#include <oneapi/dnnl/dnnl.hpp>

#include "core/ops/window.h"

namespace opserve::onednn {

// A window as oneDNN's arguments.
struct WindowDims {
  explicit WindowDims(const Window& window) {
    // The size of oneDNN's generated code grows with each of these.
    constexpr int64_t kMaxSize = 256;
    for (const WindowAxis& axis : window) {
      kernel.push_back(axis.kernel);
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation - 1);  // oneDNN counts the gaps.
      before.push_back(axis.pad_before);
      after.push_back(axis.pad_after);
      within_limits &= axis.extent() <= kMaxSize && axis.stride <= kMaxSize &&
                       axis.pad_before <= kMaxSize && axis.pad_after <= kMaxSize;
    }
  }

  dnnl::memory::dims kernel;
  dnnl::memory::dims strides;
  dnnl::memory::dims dilations;
  dnnl::memory::dims before;
  dnnl::memory::dims after;
  bool within_limits = true;
};

}  // namespace opserve::onednn

#endif  // OPSERVE_CORE_BACKENDS_CPU_ONEDNN_WINDOW_DIMS_H_
