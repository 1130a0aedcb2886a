#ifndef OPSERVE_CORE_BASE_LIMITS_H_
#define OPSERVE_CORE_BASE_LIMITS_H_

#include <cstddef>
#include <cstdint>

#include "core/base/status.h"

namespace opserve {

// Process-wide limits on graphs and requests. Each member is set by a flag of the server.
struct Limits {
  size_t ops = size_t{1} << 18;          // In one graph.
  size_t rank = 16;                      // At most kMaxRank.
  int nesting = 32;                      // Of bodies and functions.
  uint64_t request_bytes = 0;            // 0 means that only --max-memory applies.
  uint64_t op_work = uint64_t{1} << 44;  // Multiply-adds in one op, which no deadline interrupts.
  size_t models = 10000;
  size_t plans = 100000;
};

// Call it before any other thread starts. Until then the defaults hold.
void SetLimits(const Limits& limits);
const Limits& GetLimits();

// Each returns RESOURCE_EXHAUSTED, with the name of the flag, if the value exceeds its limit.
absl::Status CheckOpCount(size_t ops);
absl::Status CheckRank(size_t rank);
absl::Status CheckNesting(int depth);
absl::Status CheckRequestMemory(uint64_t bytes);
absl::Status CheckOpWork(double work);
absl::Status CheckModelCount(size_t models);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_LIMITS_H_
