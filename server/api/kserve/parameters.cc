#include "server/api/kserve/parameters.h"

namespace opserve::kserve {
namespace {

constexpr std::string_view kRegion = "shared_memory_region";
constexpr std::string_view kOffset = "shared_memory_offset";
constexpr std::string_view kBytes = "shared_memory_byte_size";

}  // namespace

absl::StatusOr<uint64_t> CountOf(const Parameters& parameters, std::string_view key) {
  const auto found = parameters.find(key);
  if (found == parameters.end()) return 0;
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (!value.has_int64_param()) return InvalidArgument("parameter ", key, " is not an integer");
  if (value.int64_param() >= 0) return value.int64_param();
  return InvalidArgument("parameter ", key, " is ", value.int64_param(), ", which is negative");
}

absl::StatusOr<std::optional<SharedSlice>> SliceOf(const Parameters& parameters,
                                                   const SharedMemory& memory) {
  if (parameters.empty()) return std::nullopt;
  const bool has_region = parameters.contains(kRegion);
  if (!has_region && !parameters.contains(kBytes) && !parameters.contains(kOffset)) {
    return std::nullopt;
  }
  if (!has_region || !parameters.contains(kBytes)) {
    return InvalidArgument("shared memory needs the parameters ", kRegion, " and ", kBytes);
  }
  ABSL_ASSIGN_OR_RETURN(const uint64_t offset, CountOf(parameters, kOffset));
  ABSL_ASSIGN_OR_RETURN(const uint64_t bytes, CountOf(parameters, kBytes));
  return memory.Find(parameters.at(kRegion).string_param(), offset, bytes);
}

void DescribeSlice(const SharedSlice& slice, Parameters& parameters) {
  parameters[kRegion].set_string_param(slice.region->spec().name);
  parameters[kOffset].set_int64_param(static_cast<int64_t>(slice.offset));
  parameters[kBytes].set_int64_param(static_cast<int64_t>(slice.bytes));
}

}  // namespace opserve::kserve
