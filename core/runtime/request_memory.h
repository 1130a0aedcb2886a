#ifndef OPSERVE_CORE_RUNTIME_REQUEST_MEMORY_H_
#define OPSERVE_CORE_RUNTIME_REQUEST_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <memory>

#include "core/base/status.h"
#include "core/tensor/tensor.h"

namespace opserve {

struct Plan;

// Enforces --max-request-memory on the tensors of one request. Without that limit it does nothing.
// One thread calls it, but any thread may release the tensors.
class RequestMemory {
 public:
  explicit RequestMemory(size_t fed_bytes = 0);

  // Checks that the plan's intermediate results and outputs fit beside the tracked tensors.
  absl::Status CheckRoomFor(const Plan& plan) const;

  // Counts the tensor's bytes until its last copy is destroyed. No tensor is counted twice.
  absl::Status Track(Tensor& tensor) const;

 private:
  std::shared_ptr<std::atomic<size_t>> held_bytes_;  // Shared, since outputs outlive the run.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_REQUEST_MEMORY_H_
