#include "core/formats/paddle/weights.h"

#include <cstring>
#include <utility>

#include "absl/strings/match.h"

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

// Takes one tensor's record off the front of `bytes`, if it has this type.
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

bool IsCombined(const ModelFile& file) {
  return absl::EndsWithIgnoreCase(file.name, ".pdiparams") || file.name == "__params__" ||
         file.name == "params";
}

absl::Status CheckFullyRead(const ModelFile& file) {
  if (file.bytes.empty()) return absl::OkStatus();
  return InvalidArgument(Quote(file.name), " has ", file.bytes.size(),
                         " bytes after the last weight; are these another model's weights?");
}

}  // namespace

absl::StatusOr<TensorType> ToTensorType(const TensorDesc& desc) {
  const std::optional<DType> dtype = DTypeFromPaddle(desc.data_type());
  if (!dtype) return Unimplemented("Paddle's dtype number ", desc.data_type(), " is not supported");
  return TensorType{*dtype, Shape(desc.dims().begin(), desc.dims().end())};
}

absl::Status AddWeights(const WeightTypes& types, std::span<const ModelFile> files,
                        HostAllocator& allocator, GraphBuilder& builder) {
  std::map<std::string, ModelFile> unread;
  for (const ModelFile& file : files.subspan(1)) unread[file.name] = file;
  const bool combined = files.size() == 2 && IsCombined(files[1]);
  for (const auto& [name, type] : types) {
    const auto found = combined ? unread.begin() : unread.find(name);
    if (found == unread.end()) {
      return InvalidArgument("the weights of ", Quote(files[0].name),
                             " are missing: beside it is no .pdiparams file, nor one called ",
                             Quote(name));
    }
    ModelFile& file = found->second;
    absl::StatusOr<Tensor> weight = ReadWeight(file.bytes, type, allocator);
    if (!weight.ok())
      return WithContext(weight.status(), "weight " + Quote(name) + " in " + Quote(file.name));
    ABSL_RETURN_IF_ERROR(builder.AddConstant(name, *std::move(weight)));
    if (combined) continue;
    ABSL_RETURN_IF_ERROR(CheckFullyRead(file));
  }
  return combined ? CheckFullyRead(unread.begin()->second) : absl::OkStatus();
}

}  // namespace opserve::paddle
