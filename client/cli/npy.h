#ifndef OPSERVE_CLIENT_CLI_NPY_H_
#define OPSERVE_CLIENT_CLI_NPY_H_

#include <string>
#include <string_view>

#include "core/base/status.h"
#include "core/tensor/tensor.h"
#include "opserve/v1/opserve.pb.h"

// NumPy's .npy format. It has no bfloat16, which ml_dtypes stores as two raw bytes, "V2".

namespace opserve::cli {

// Takes versions 1 to 3, in either byte order and either element order. The result has no name.
absl::StatusOr<v1::Tensor> ParseNpy(std::string_view bytes);

absl::StatusOr<std::string> FormatNpy(const v1::Tensor& tensor);

// What a tensor's message says of its type.
absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_NPY_H_
