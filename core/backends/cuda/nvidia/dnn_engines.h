#ifndef OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DNN_ENGINES_H_
#define OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DNN_ENGINES_H_

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/backends/cuda/nvidia/descriptor.h"
#include "core/backends/cuda/providers/libraries.h"

namespace opserve::cuda {

// The GPU that cuDNN plans for.
struct DnnTarget {
  // Makes this GPU the calling thread's current one.
  absl::Status Use() const;

  // Set for a GPU that is present.
  int ordinal = -1;
  std::shared_ptr<cudnnContext> handle;
  // Set instead for a GPU that is only described. cuDNN can plan for it, but not run on it.
  std::optional<Descriptor> properties;

  size_t workspace_bytes = 0;
  std::mutex mutex;  // A handle serves one thread at a time.
};

// Engines with their knobs, in the order of cuDNN's heuristics. None for a graph that it refuses.
std::vector<Algorithm> ListEngines(const DnnConv& conv, size_t limit,
                                   const std::shared_ptr<DnnTarget>& target);
std::vector<Algorithm> ListEngines(const DnnAttention& attention, size_t limit,
                                   const std::shared_ptr<DnnTarget>& target);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DNN_ENGINES_H_
