#ifndef OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DNN_ENGINES_H_
#define OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DNN_ENGINES_H_

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/backends/cuda/nvidia/descriptor.h"
#include "core/backends/cuda/providers/libraries.h"

namespace opserve::cuda {

// The GPU that cuDNN plans for. Thread-safe once its members are set.
struct DnnTarget {
  // A handle serves one thread at a time, and compiling holds it for seconds. So there are several.
  struct Planner {
    std::shared_ptr<cudnnContext> handle;  // Null for a GPU that is only described.
    std::mutex mutex;
  };

  // Makes this GPU the calling thread's current one.
  absl::Status Use() const;

  // Takes a planner that no other thread is using, if there is one, and locks it.
  Planner& Take(std::unique_lock<std::mutex>& lock);

  int ordinal = -1;
  // Set instead for a GPU that is only described. cuDNN can plan for it, but not run on it.
  std::optional<Descriptor> properties;
  size_t workspace_bytes = 0;
  std::array<Planner, 4> planners;
};

// Engines with their knobs, in the order of cuDNN's heuristics. An error says why cuDNN
// refuses the graph.
absl::StatusOr<std::vector<Algorithm>> ListEngines(const DnnConv& conv, size_t limit,
                                                   const std::shared_ptr<DnnTarget>& target);
absl::StatusOr<std::vector<Algorithm>> ListEngines(const DnnAttention& attention, size_t limit,
                                                   const std::shared_ptr<DnnTarget>& target);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_NVIDIA_DNN_ENGINES_H_
