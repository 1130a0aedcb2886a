#ifndef OPSERVE_CORE_FORMATS_PADDLE_WEIGHTS_H_
#define OPSERVE_CORE_FORMATS_PADDLE_WEIGHTS_H_

#include <string_view>

#include "core/base/status.h"
#include "core/tensor/tensor.h"
#include "opserve/paddle/program.pb.h"

namespace opserve::paddle {

// Dimensions are as declared, and may be -1.
absl::StatusOr<TensorType> ToTensorType(const TensorDesc& desc);

// Takes one tensor record of a .pdiparams file off the front of `bytes`, if it has this type.
absl::StatusOr<Tensor> ReadWeight(std::string_view& bytes, const TensorType& declared,
                                  HostAllocator& allocator);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_WEIGHTS_H_
