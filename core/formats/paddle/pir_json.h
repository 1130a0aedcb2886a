#ifndef OPSERVE_CORE_FORMATS_PADDLE_PIR_JSON_H_
#define OPSERVE_CORE_FORMATS_PADDLE_PIR_JSON_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/status.h"
#include "core/formats/model_file.h"
#include "core/graph/attribute.h"
#include "core/tensor/tensor.h"

// Paddle 3's inference.json, read into plain structures.

namespace opserve::paddle {

// The node name given to a parameter that has no value in the weights file.
inline constexpr std::string_view kScratchParameter = "scratch";

struct PirResult {
  int64_t id = 0;
  std::optional<TensorType> type;   // Of a tensor of one of our dtypes.
  std::optional<size_t> list_size;  // Of a list of tensors.
};

struct PirBlock;

struct PirNode {
  std::string name;               // With its dialect's number, as in "1.conv2d".
  std::vector<int64_t> operands;  // 0 is absent.
  std::vector<PirResult> results;
  Attributes attrs;    // A dtype is its number. A parameter has its "name".
  Strings unreadable;  // The attributes of types that we do not know.
  std::vector<PirBlock> blocks;
};

struct PirBlock {
  std::vector<int64_t> arguments;
  std::vector<PirNode> nodes;
};

absl::StatusOr<PirBlock> ParsePir(const ModelFile& file);

}  // namespace opserve::paddle

#endif  // OPSERVE_CORE_FORMATS_PADDLE_PIR_JSON_H_
