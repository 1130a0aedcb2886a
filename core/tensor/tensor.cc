#include "core/tensor/tensor.h"

#include <algorithm>

#include "core/base/limits.h"

namespace opserve {

static_assert(Limits().rank == kMaxRank);

std::string ToString(const TensorType& type) {
  std::string text = absl::StrCat(Name(type.dtype), ToString(type.shape));
  if (type.layout != Layout::kPlain) absl::StrAppend(&text, ":", Name(type.layout));
  return text;
}

absl::Status Validate(const TensorType& type) {
  ABSL_RETURN_IF_ERROR(CheckRank(type.shape.size()));
  if (std::ranges::any_of(type.shape, [](int64_t dim) { return dim < 0; })) {
    return InvalidArgument("shape ", ToString(type.shape),
                           " has a negative dimension; each must be at least 0");
  }
  if (!WithinElementLimit(type.shape)) {
    return InvalidArgument("shape ", ToString(type.shape), " overflows: a tensor has at most ",
                           kMaxElements, " elements");
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> Tensor::Allocate(TensorType type, HostAllocator& allocator,
                                        std::string_view purpose) {
  ABSL_ASSIGN_OR_RETURN(Buffer buffer, allocator.Allocate(type.bytes(), purpose));
  return Tensor(std::move(type), std::move(buffer));
}

}  // namespace opserve
