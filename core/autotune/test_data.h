#ifndef OPSERVE_CORE_AUTOTUNE_TEST_DATA_H_
#define OPSERVE_CORE_AUTOTUNE_TEST_DATA_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "core/graph/problem.h"

// The generator of inputs for checking and timing kernels. The tuner and `opserve bench` both use
// it, with different ranges of values.

namespace opserve {

// Fills a tensor with values from `range`. The same seed gives the same values on every machine.
// The default range is 0 to 16 for integers, and eighths in [-1, 1] for floats, so that long sums
// of products are exact in any order.
void FillWithTestData(const Tensor& tensor, uint64_t seed, std::optional<ValueRange> range = {});

// A problem whose constants hold test data, and the data of all its inputs in the plain layout.
struct TestInputs {
  Problem problem;
  std::vector<Tensor> inputs;
};

// `range_of` chooses the values of each input; without it they have the default range. Each
// `attempt` gives different data.
absl::StatusOr<TestInputs> MakeTestInputs(const Problem& problem, HostAllocator& allocator,
                                          ValueRange (*range_of)(const Problem&,
                                                                 int input) = nullptr,
                                          uint64_t attempt = 0);

}  // namespace opserve

#endif  // OPSERVE_CORE_AUTOTUNE_TEST_DATA_H_
