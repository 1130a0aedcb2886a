#ifndef OPSERVE_SERVER_MODELS_CONFIG_DATATYPES_H_
#define OPSERVE_SERVER_MODELS_CONFIG_DATATYPES_H_

#include <string_view>

#include "core/base/status.h"
#include "core/tensor/dtype.h"
#include "inference/model_config.pb.h"

namespace opserve {

// The protocol's name, such as "FP32".
std::string_view Datatype(DType dtype);
absl::StatusOr<DType> ParseDatatype(std::string_view name);

inference::DataType ConfigType(DType dtype);
absl::StatusOr<DType> FromConfigType(inference::DataType type);

}  // namespace opserve

#endif  // OPSERVE_SERVER_MODELS_CONFIG_DATATYPES_H_
