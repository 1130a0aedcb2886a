#ifndef OPSERVE_CORE_BACKENDS_CUDA_CHECK_PROBLEMS_H_
#define OPSERVE_CORE_BACKENDS_CUDA_CHECK_PROBLEMS_H_

#include <string>
#include <vector>

namespace opserve::cuda {

// For DeviceInfo::check_problems. Every kernel and library takes one of them in each of its dtypes.
std::vector<std::string> CheckProblems();

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_CHECK_PROBLEMS_H_
