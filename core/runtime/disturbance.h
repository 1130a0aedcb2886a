#ifndef OPSERVE_CORE_RUNTIME_DISTURBANCE_H_
#define OPSERVE_CORE_RUNTIME_DISTURBANCE_H_

#include <cstdint>

#include "core/runtime/worker_pool.h"

namespace opserve {

// From the least to the most harmful.
enum class Disturbance : uint8_t {
  kNone,
  kPossible,  // A request arrived, and had to wait.
  kCertain,   // The run had to share its cores or its device.
};

// Watches a timed run for other work, in this process or in another. Only the thread that makes
// the run may use it.
class DisturbanceMeter {
 public:
  // With `holds_device`, the run has taken the pool's workers. With `is_request`, the pool counts
  // it among the running requests.
  DisturbanceMeter(const WorkerPool& pool, bool on_host, bool holds_device, bool is_request);

  // Call it right after the run, which took `seconds`.
  Disturbance Read(double seconds) const;

 private:
  const WorkerPool& pool_;
  bool holds_device_;
  bool is_request_;
  bool watches_cores_;
  WorkerPool::Load load_;
  double waited_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_DISTURBANCE_H_
