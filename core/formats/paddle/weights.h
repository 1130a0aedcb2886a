#ifndef OPSERVE_CORE_FORMATS_PADDLE_WEIGHTS_H_
#define OPSERVE_CORE_FORMATS_PADDLE_WEIGHTS_H_

#include <map>
#include <span>
#include <string>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/graph/graph_builder.h"
#include "opserve/paddle/program.pb.h"

namespace opserve::paddle {

// Dimensions are as declared, and may be -1.
absl::StatusOr<TensorType> ToTensorType(const TensorDesc& desc);

// Sorted by name, which is the order of the weights in a combined file.
using WeightTypes = std::map<std::string, TensorType>;

// Adds the weights to `builder` as constants. `files` holds the program, and then either one
// combined file or one file named after each weight.
absl::Status AddWeights(const WeightTypes& types, std::span<const ModelFile> files,
                        HostAllocator& allocator, GraphBuilder& builder);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_WEIGHTS_H_
