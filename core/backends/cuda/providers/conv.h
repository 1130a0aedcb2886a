#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_CONV_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_CONV_H_

#include <vector>

#include "core/backends/cuda/providers/library_provider.h"

namespace opserve::cuda {

// Lists cuDNN's engines for each lowering of a conv2d or conv2d_transpose problem.
std::vector<LibraryTactic> ListConvolutions(const Problem& problem, Layout layout,
                                            const TacticResources& resources);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_CONV_H_
