#ifndef OPSERVE_CORE_RUNTIME_RECORDINGS_H_
#define OPSERVE_CORE_RUNTIME_RECORDINGS_H_

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/kernel/device.h"
#include "core/compiler/plan.h"

namespace opserve {

// One stream's recordings of the plans that it ran last: CUDA graphs, on a GPU. A recording holds
// addresses of the plan's weights and of the worker's arena, and is good while both stay.
class Recordings {
 public:
  explicit Recordings(Stream& stream) : stream_(stream) {}

  // Starts a run of `plan`, to which the calls of Enqueue that follow belong.
  void Begin(const Plan& plan);

  // Queues the device kernels from `first_step` on, which `enqueue` would queue one by one.
  absl::Status Enqueue(size_t first_step, absl::FunctionRef<absl::Status()> enqueue);

  // For when the arena moves. The stream must be idle, as for Begin.
  void Clear() { plans_.clear(); }

 private:
  struct Entry {
    std::weak_ptr<const void> lifetime;
    bool has_run = false;
    // By first step. Null where recording has failed.
    std::vector<std::pair<size_t, std::unique_ptr<Recording>>> stretches;
  };

  Stream& stream_;
  std::vector<Entry> plans_;  // The latest is last.
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_RECORDINGS_H_
