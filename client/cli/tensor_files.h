#ifndef OPSERVE_CLIENT_CLI_TENSOR_FILES_H_
#define OPSERVE_CLIENT_CLI_TENSOR_FILES_H_

#include <string>
#include <vector>

#include "core/base/status.h"
#include "opserve/v1/opserve.pb.h"

namespace opserve::cli {

// Each argument is NAME=FILE.npy, FILE.npy for a tensor with no name, or FILE.npz.
absl::StatusOr<std::vector<v1::Tensor>> ReadTensors(const std::vector<std::string>& arguments);

// A .npy file takes one tensor, and a .npz file any number.
absl::Status WriteTensors(const std::string& path,
                          const google::protobuf::RepeatedPtrField<v1::Tensor>& tensors);

}  // namespace opserve::cli

#endif  // OPSERVE_CLIENT_CLI_TENSOR_FILES_H_
