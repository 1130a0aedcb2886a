#ifndef OPSERVE_CORE_TUNING_TEST_DATA_H_
#define OPSERVE_CORE_TUNING_TEST_DATA_H_

#include <cstdint>
#include <string>

#include "core/tensor/tensor.h"

// Inputs for checking a kernel, and the judgement of its outputs.

namespace opserve {

// Fills with a repeatable sequence of small values: eighths in [-1, 1] for floats, so that long
// sums of products are exact in any order.
void FillWithTestData(const Tensor& tensor, uint64_t seed);

// Describes the first element that is further from the expected one than its dtype excuses.
// Empty if there is none.
std::string FindMismatch(const Tensor& actual, const Tensor& expected);

}  // namespace opserve

#endif  // OPSERVE_CORE_TUNING_TEST_DATA_H_
