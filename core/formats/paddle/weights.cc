#include "core/formats/paddle/weights.h"

#include <cstring>

namespace opserve::paddle {
namespace {

absl::StatusOr<std::string_view> Take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) {
    return InvalidArgument("the file is truncated: ", count, " more bytes are needed, and ",
                           bytes.size(), " are left");
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

template <typename T>
absl::StatusOr<T> TakeNumber(std::string_view& bytes) {
  ABSL_ASSIGN_OR_RETURN(const std::string_view raw, Take(bytes, sizeof(T)));
  T number;
  std::memcpy(&number, raw.data(), raw.size());
  return number;
}

absl::Status TakeVersion(std::string_view& bytes) {
  ABSL_ASSIGN_OR_RETURN(const uint32_t version, TakeNumber<uint32_t>(bytes));
  if (version == 0) return absl::OkStatus();
  return InvalidArgument("this is not a file of Paddle's inference weights");
}

absl::StatusOr<TensorType> TakeHeader(std::string_view& bytes) {
  ABSL_RETURN_IF_ERROR(TakeVersion(bytes));
  // Sequence offsets, which weights do not use.
  ABSL_ASSIGN_OR_RETURN(const uint64_t levels, TakeNumber<uint64_t>(bytes));
  for (uint64_t level = 0; level < levels; ++level) {
    ABSL_ASSIGN_OR_RETURN(const uint64_t size, TakeNumber<uint64_t>(bytes));
    ABSL_RETURN_IF_ERROR(Take(bytes, size).status());
  }
  ABSL_RETURN_IF_ERROR(TakeVersion(bytes));
  ABSL_ASSIGN_OR_RETURN(const uint32_t size, TakeNumber<uint32_t>(bytes));
  ABSL_ASSIGN_OR_RETURN(const std::string_view raw, Take(bytes, size));
  TensorDesc desc;
  if (!desc.ParseFromString(raw)) return InvalidArgument("its description is damaged");
  return ToTensorType(desc);
}

}  // namespace

absl::StatusOr<TensorType> ToTensorType(const TensorDesc& desc) {
  const std::optional<DType> dtype = DTypeFromPaddle(desc.data_type());
  if (!dtype) return Unimplemented("Paddle's dtype number ", desc.data_type(), " is not supported");
  return TensorType{*dtype, Shape(desc.dims().begin(), desc.dims().end())};
}

absl::StatusOr<Tensor> ReadWeight(std::string_view& bytes, const TensorType& declared,
                                  HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(const TensorType type, TakeHeader(bytes));
  ABSL_RETURN_IF_ERROR(Validate(type));
  // Scalars are [1] in older files and [] in newer ones.
  const bool scalar = type.dtype == declared.dtype && type.elements() == 1 &&
                      (declared.shape.empty() || declared.shape == Shape{1});
  if (type != declared && !scalar) {
    return InvalidArgument("it is ", ToString(type), ", but the model declares ",
                           ToString(declared), "; are these another model's weights?");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string_view data, Take(bytes, type.bytes()));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, allocator, "a weight"));
  std::memcpy(tensor.data(), data.data(), data.size());
  return tensor;
}

}  // namespace opserve::paddle
