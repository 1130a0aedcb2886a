#include "core/formats/onnx/tensor_reader.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/formats/onnx/converter.h"
#include "core/formats/onnx/wire.h"
#include "onnx/onnx_pb.h"

namespace opserve::onnx_import {
namespace {

using onnx::TensorProto;

// A relative path in one spelling, or none if it leaves its folder.
std::optional<std::string> Normalize(std::string_view path) {
  if (path.starts_with('/') || path.starts_with('\\')) return std::nullopt;
  std::vector<std::string_view> parts;
  for (const std::string_view part : absl::StrSplit(path, absl::ByAnyChar("/\\"))) {
    if (part == "..") {
      if (parts.empty()) return std::nullopt;
      parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.push_back(part);
    }
  }
  return absl::StrJoin(parts, "/");
}

uint64_t TypedField(DType dtype) {
  if (dtype == DType::kFloat32) return TensorProto::kFloatDataFieldNumber;
  if (dtype == DType::kFloat64) return TensorProto::kDoubleDataFieldNumber;
  if (dtype == DType::kInt64) return TensorProto::kInt64DataFieldNumber;
  if (dtype == DType::kUInt32 || dtype == DType::kUInt64)
    return TensorProto::kUint64DataFieldNumber;
  return TensorProto::kInt32DataFieldNumber;
}

// Copies the elements of a serialised TensorProto to `out`, unless that is null, and returns their
// size in bytes. A list's payload reads the same whether it is packed or not.
absl::StatusOr<size_t> CopyElements(std::string_view bytes, DType dtype, std::byte* out) {
  size_t size = 0;
  const auto append = [&](const void* data, size_t count) {
    if (out != nullptr) std::memcpy(out + size, data, count);
    size += count;
  };
  while (!bytes.empty()) {
    ABSL_ASSIGN_OR_RETURN(WireField field, TakeField(bytes));
    const bool raw = field.number == TensorProto::kRawDataFieldNumber;
    if (!raw && field.number != TypedField(dtype)) continue;
    if (raw || dtype == DType::kFloat32 || dtype == DType::kFloat64) {
      append(field.payload.data(), field.payload.size());
      continue;
    }
    while (!field.payload.empty()) {
      // The low bytes are the element; for a 16-bit float, its bits.
      ABSL_ASSIGN_OR_RETURN(uint64_t value, TakeVarint(field.payload));
      if (dtype == DType::kBool) value = value != 0 ? 1 : 0;
      append(&value, SizeOf(dtype));
    }
  }
  return size;
}

constexpr auto kNumbers = std::to_array<std::pair<int64_t, DType>>({
    {TensorProto::FLOAT, DType::kFloat32},
    {TensorProto::DOUBLE, DType::kFloat64},
    {TensorProto::FLOAT16, DType::kFloat16},
    {TensorProto::BFLOAT16, DType::kBFloat16},
    {TensorProto::INT8, DType::kInt8},
    {TensorProto::UINT8, DType::kUInt8},
    {TensorProto::INT16, DType::kInt16},
    {TensorProto::INT32, DType::kInt32},
    {TensorProto::INT64, DType::kInt64},
    {TensorProto::UINT16, DType::kUInt16},
    {TensorProto::UINT32, DType::kUInt32},
    {TensorProto::UINT64, DType::kUInt64},
    {TensorProto::BOOL, DType::kBool},
});

}  // namespace

std::optional<DType> DTypeFromOnnx(int64_t number) {
  for (const auto& [known, dtype] : kNumbers) {
    if (known == number) return dtype;
  }
  return std::nullopt;
}

int OnnxNumber(DType dtype) {
  return static_cast<int>(
      std::ranges::find(kNumbers, dtype, &std::pair<int64_t, DType>::second)->first);
}

std::string OnnxDTypeName(int64_t number) {
  if (number < 0 || number > TensorProto::DataType_MAX) return absl::StrCat("number ", number);
  return absl::AsciiStrToLower(TensorProto::DataType_Name(static_cast<int>(number)));
}

TensorReader::TensorReader(std::span<const ModelFile> files, HostAllocator& allocator)
    : model_(files[0].bytes), allocator_(allocator) {
  for (const ModelFile& file : files.subspan(1)) {
    if (const auto name = Normalize(file.name)) external_[*name] = file.bytes;
  }
}

absl::StatusOr<std::string_view> TensorReader::ExternalBytes(const TensorProto& proto,
                                                             const TensorType& type) const {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = type.bytes();
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if ((entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &offset)) ||
        (entry.key() == "length" && !absl::SimpleAtoi(entry.value(), &length))) {
      return InvalidArgument("the ", entry.key(), " of its external data is ", Quote(entry.value()),
                             ": must be a number of bytes");
    }
  }
  const std::optional<std::string> name = Normalize(location);
  if (!name) {
    return InvalidArgument("its external data ", Quote(location),
                           " lies outside the model's folder");
  }
  const auto file = external_.find(*name);
  if (file == external_.end()) {
    return InvalidArgument("its external data ", Quote(location),
                           " is missing; that file belongs beside the model");
  }
  if (length != type.bytes()) {
    return InvalidArgument("the length of its external data is ", length, ", but ", ToString(type),
                           " takes ", type.bytes(), " bytes");
  }
  const std::string_view bytes = file->second;
  if (offset > bytes.size() || length > bytes.size() - offset) {
    return InvalidArgument(Quote(location), " is truncated, or is another model's: it has ",
                           bytes.size(), " bytes, and ", length, " are needed at offset ", offset);
  }
  return bytes.substr(offset, length);
}

absl::StatusOr<Tensor> TensorReader::Read(const TensorProto& proto) const {
  const std::optional<DType> dtype = DTypeFromOnnx(proto.data_type());
  if (!dtype) return Unimplemented("dtype ", OnnxDTypeName(proto.data_type()));
  return ReadAs(proto, {*dtype, Shape(proto.dims().begin(), proto.dims().end())});
}

bool TensorReader::HasFourBits(const TensorProto& proto) {
  return proto.data_type() == TensorProto::INT4 || proto.data_type() == TensorProto::UINT4;
}

absl::StatusOr<Tensor> TensorReader::ReadFourBits(const TensorProto& proto) const {
  const bool is_signed = proto.data_type() == TensorProto::INT4;
  const TensorType type{is_signed ? DType::kInt8 : DType::kUInt8,
                        Shape(proto.dims().begin(), proto.dims().end())};
  ABSL_RETURN_IF_ERROR(Validate(type));
  const int64_t count = type.elements();
  ABSL_ASSIGN_OR_RETURN(const Tensor pairs, ReadAs(proto, {DType::kUInt8, {(count + 1) / 2}}));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, allocator_, "a weight"));
  for (int64_t i = 0; i < count; ++i) {
    const int bits = pairs.as<uint8_t>()[i / 2] >> (i % 2 * 4) & 0xF;
    tensor.as<int8_t>()[i] = static_cast<int8_t>(is_signed && bits > 7 ? bits - 16 : bits);
  }
  return tensor;
}

absl::StatusOr<Tensor> TensorReader::ReadAs(const TensorProto& proto,
                                            const TensorType& type) const {
  ABSL_RETURN_IF_ERROR(Validate(type));
  Tensor tensor;
  if (proto.data_location() == TensorProto::EXTERNAL) {
    ABSL_ASSIGN_OR_RETURN(const std::string_view bytes, ExternalBytes(proto, type));
    ABSL_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(type, allocator_, "a weight"));
    std::ranges::copy(bytes, tensor.as<char>());
  } else {
    const std::string small = proto.has_segment() ? "" : proto.SerializeAsString();
    const TensorProto::Segment& range = proto.segment();
    const std::string_view bytes =
        proto.has_segment() ? model_.substr(range.begin(), range.end() - range.begin()) : small;
    ABSL_ASSIGN_OR_RETURN(const size_t size, CopyElements(bytes, type.dtype, nullptr));
    if (size != type.bytes()) {
      return InvalidArgument("it holds ", size, " bytes, but ", ToString(type), " takes ",
                             type.bytes());
    }
    ABSL_ASSIGN_OR_RETURN(tensor, Tensor::Allocate(type, allocator_, "a weight"));
    ABSL_RETURN_IF_ERROR(CopyElements(bytes, type.dtype, tensor.data()).status());
  }
  if (type.dtype == DType::kBool) {
    for (uint8_t& byte : std::span(tensor.as<uint8_t>(), type.bytes())) byte = byte != 0 ? 1 : 0;
  }
  return tensor;
}

absl::StatusOr<Tensor> TensorReader::Read(const onnx::SparseTensorProto& proto) const {
  ABSL_ASSIGN_OR_RETURN(const Tensor values, Read(proto.values()));
  ABSL_ASSIGN_OR_RETURN(const Tensor indices, Read(proto.indices()));
  const TensorType type = values.type().WithShape(Shape(proto.dims().begin(), proto.dims().end()));
  ABSL_RETURN_IF_ERROR(Validate(type));
  const int64_t count = values.type().elements();
  // An index is a position in the flattened tensor, or a row of coordinates.
  const bool flat = indices.type().shape == Shape{count};
  if (IsFloat(indices.type().dtype) ||
      (!flat && indices.type().shape != Shape{count, type.rank()})) {
    return InvalidArgument("indices of ", ToString(indices.type()), " cannot place ", count,
                           " values in ", ToString(type));
  }
  const Shape bounds = flat ? Shape{type.elements()} : type.shape;
  ABSL_ASSIGN_OR_RETURN(Tensor dense, Tensor::Allocate(type, allocator_, "a weight"));
  std::memset(dense.data(), 0, type.bytes());
  const size_t size = SizeOf(type.dtype);
  int64_t next = 0;
  for (int64_t i = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t bound : bounds) {
      const int64_t index = indices.IntAt(next++);
      if (index < 0 || index >= bound) {
        return OutOfRange("index ", index, " lies outside ", ToString(type));
      }
      position = (position * bound) + index;
    }
    std::memcpy(dense.data() + (position * size), values.data() + (i * size), size);
  }
  return dense;
}

}  // namespace opserve::onnx_import
