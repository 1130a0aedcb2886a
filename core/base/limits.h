#ifndef OPSERVE_CORE_BASE_LIMITS_H_
#define OPSERVE_CORE_BASE_LIMITS_H_

#include <cstddef>
#include <cstdint>

#include "core/base/status.h"

namespace opserve {

// What one graph or request may ask of the process. Each member has a flag.
struct Limits {
  size_t ops = size_t{1} << 18;          // In one graph.
  size_t rank = 16;                      // At most kMaxRank.
  int nesting = 32;                      // Of bodies and functions.
  uint64_t request_bytes = 0;            // 0 leaves it to the allocator's limit.
  uint64_t op_work = uint64_t{1} << 44;  // Multiply-adds in one op, which no deadline interrupts.
  size_t models = 10000;
  size_t plans = 100000;
};

// Call it before any other thread starts. Until then the defaults hold.
void SetLimits(const Limits& limits);
const Limits& GetLimits();

// Past its limit each is RESOURCE_EXHAUSTED, and names the flag.
absl::Status CheckOpCount(size_t ops);
absl::Status CheckRank(size_t rank);
absl::Status CheckNesting(int depth);
absl::Status CheckRequestMemory(uint64_t bytes);
absl::Status CheckOpWork(double work);
absl::Status CheckModelCount(size_t models);

}  // namespace opserve

#endif  // OPSERVE_CORE_BASE_LIMITS_H_
