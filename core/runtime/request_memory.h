#ifndef OPSERVE_CORE_RUNTIME_REQUEST_MEMORY_H_
#define OPSERVE_CORE_RUNTIME_REQUEST_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <memory>

#include "core/base/status.h"
#include "core/tensor/tensor.h"

namespace opserve {

struct Plan;

// Holds the tensors of one request to --max-request-memory. Without that limit it does nothing.
class RequestMemory {
 public:
  explicit RequestMemory(size_t fed_bytes = 0);

  // Whether the plan's intermediate results and outputs fit beside what is held.
  absl::Status CheckRoomFor(const Plan& plan) const;

  // Counts the tensor until its last copy goes, unless it is counted already.
  absl::Status Hold(Tensor& tensor) const;

 private:
  std::shared_ptr<std::atomic<size_t>> held_bytes_;  // Outputs outlive the run.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_REQUEST_MEMORY_H_
