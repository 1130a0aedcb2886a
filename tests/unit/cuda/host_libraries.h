#ifndef OPSERVE_TESTS_UNIT_CUDA_HOST_LIBRARIES_H_
#define OPSERVE_TESTS_UNIT_CUDA_HOST_LIBRARIES_H_

#include <memory>

#include "core/backends/cuda/providers/libraries.h"

namespace opserve::testing {

// How much the stand-in libraries accept.
enum class LibrarySupport : uint8_t {
  kFull,
  // Refuses every fusion, and every convolution with padding.
  kMinimal,
  // These are as kFull, but list an engine "host=0" first. It spoils one element of its result, or
  // it refuses to launch for a result with an odd number of elements.
  kWrongFirst,
  kRefusingFirst,
};

// Does on the host, one element at a time, what NVIDIA documents for cuDNN and cuBLASLt, and fails
// where they would: on dimensions that do not agree, and on addresses less aligned than declared.
// They round factors to TF32 where that is allowed. Their kernels run on an EmulatedStream.
std::shared_ptr<const cuda::Libraries> MakeHostLibraries(LibrarySupport support);

}  // namespace opserve::testing

#endif  // OPSERVE_TESTS_UNIT_CUDA_HOST_LIBRARIES_H_
