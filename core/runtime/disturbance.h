#ifndef OPSERVE_CORE_RUNTIME_DISTURBANCE_H_
#define OPSERVE_CORE_RUNTIME_DISTURBANCE_H_

#include <cstdint>

#include "core/runtime/worker_pool.h"

namespace opserve {

// From the least to the most harmful.
enum class Disturbance : uint8_t {
  kNone,
  kPossible,  // A request arrived, or ran on another of the device's streams.
  kCertain,   // The run had to share its cores.
};

// Watches a timed run for other work, in this process or in another. Only the thread that makes
// the run may use it.
class DisturbanceMeter {
 public:
  // With `holds_device`, the run has taken the pool's workers.
  DisturbanceMeter(const WorkerPool& pool, bool on_host, bool holds_device);

  // Call it right after the run, which took `seconds`.
  Disturbance Read(double seconds) const;

 private:
  const WorkerPool& pool_;
  bool holds_device_;
  bool watches_cores_;
  WorkerPool::Load load_;
  double waited_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_RUNTIME_DISTURBANCE_H_
