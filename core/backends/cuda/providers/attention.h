#ifndef OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_ATTENTION_H_
#define OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_ATTENTION_H_

#include <vector>

#include "core/backends/cuda/providers/library_provider.h"

namespace opserve::cuda {

// cuDNN's engines, which never store the scores. They need half precision and aligned rows.
std::vector<LibraryTactic> ListFusedAttention(const Problem& problem, Layout layout,
                                              const TacticResources& resources);

// Two products by cuBLASLt with our softmax between them, for float32.
std::vector<LibraryTactic> ListComposedAttention(const Problem& problem, Layout layout,
                                                 const TacticResources& resources);

}  // namespace opserve::cuda

#endif  // OPSERVE_CORE_BACKENDS_CUDA_PROVIDERS_ATTENTION_H_
