#include "server/models/config/datatypes.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_join.h"

namespace opserve {
namespace {

// Both in the order of DType.
constexpr std::array<std::string_view, kAllDTypes.size()> kNames = {
    "FP32",  "FP64",  "FP16",   "BF16",   "INT8",   "UINT8", "INT16",
    "INT32", "INT64", "UINT16", "UINT32", "UINT64", "BOOL"};
constexpr std::array<inference::DataType, kAllDTypes.size()> kConfigTypes = {
    inference::TYPE_FP32,  inference::TYPE_FP64,   inference::TYPE_FP16,   inference::TYPE_BF16,
    inference::TYPE_INT8,  inference::TYPE_UINT8,  inference::TYPE_INT16,  inference::TYPE_INT32,
    inference::TYPE_INT64, inference::TYPE_UINT16, inference::TYPE_UINT32, inference::TYPE_UINT64,
    inference::TYPE_BOOL};

}  // namespace

std::string_view Datatype(DType dtype) { return kNames[static_cast<size_t>(dtype)]; }

absl::StatusOr<DType> ParseDatatype(std::string_view name) {
  if (const auto* const found = std::ranges::find(kNames, name); found != kNames.end()) {
    return kAllDTypes[found - kNames.begin()];
  }
  return absl::Status(
      name == "BYTES" ? absl::StatusCode::kUnimplemented : absl::StatusCode::kInvalidArgument,
      absl::StrCat("datatype ", Quote(name), " is not one of ", absl::StrJoin(kNames, ", ")));
}

inference::DataType ConfigType(DType dtype) { return kConfigTypes[static_cast<size_t>(dtype)]; }

absl::StatusOr<DType> FromConfigType(inference::DataType type) {
  if (const auto* const found = std::ranges::find(kConfigTypes, type);
      found != kConfigTypes.end()) {
    return kAllDTypes[found - kConfigTypes.begin()];
  }
  const std::string_view name = inference::DataType_Name(type);
  return Unimplemented("data_type ", name.empty() ? absl::StrCat(type) : name, " is not supported");
}

}  // namespace opserve
