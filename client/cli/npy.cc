#include "client/cli/npy.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/base/numbers.h"

namespace opserve::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// In the order of DType.
constexpr std::array<std::string_view, kAllDTypes.size()> kCodes = {
    "f4", "f8", "f2", "V2", "i1", "u1", "i2", "i4", "i8", "u2", "u4", "u8", "b1"};

struct Header {
  TensorType type;
  bool big_endian = false;
  bool column_major = false;
};

// The header is a Python dict. Returns the text from a key's value on.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', std::min(header.find(key), header.size()));
  return colon == header.npos ? "" : absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<Header> ParseHeader(std::string_view text) {
  const std::string_view descr = ValueOf(text, "descr");
  std::string_view dims = ValueOf(text, "shape");
  const std::string_view order = ValueOf(text, "fortran_order");
  if (descr.size() < 4 || order.empty() || !absl::ConsumePrefix(&dims, "(")) {
    return InvalidArgument("its header is damaged");
  }
  const std::string_view code = descr.substr(2, descr.find(descr[0], 2) - 2);
  const auto* const found = std::ranges::find(kCodes, code);
  if (found == kCodes.end()) {
    return InvalidArgument(
        "its dtype ", Quote(descr.substr(1, std::min<size_t>(code.size() + 1, 16))),
        " is not supported; use float16 to float64, int8 to int64, uint8 or bool");
  }
  Header header{{kAllDTypes[found - kCodes.begin()]}, descr[1] == '>', order.starts_with("True")};
  for (const std::string_view dim :
       absl::StrSplit(dims.substr(0, dims.find(')')), ',', absl::SkipWhitespace())) {
    // Python 2 wrote "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(dim, "L"), &header.type.shape.emplace_back())) {
      return InvalidArgument("its shape has the dimension ", Quote(dim));
    }
  }
  ABSL_RETURN_IF_ERROR(Validate(header.type));
  return header;
}

std::string ToWireOrder(const Header& header, std::string_view data) {
  std::string result(data);
  const Shape& shape = header.type.shape;
  const auto size = static_cast<int64_t>(SizeOf(header.type.dtype));
  if (header.column_major) {
    Shape strides = RowMajorStrides(Shape(shape.rbegin(), shape.rend()));
    std::ranges::reverse(strides);
    for (int64_t i = 0, count = Product(shape); i < count; ++i) {
      data.copy(&result[i * size], size, StridedOffset(i, shape, strides) * size);
    }
  }
  for (auto element = result.begin(); header.big_endian && element != result.end();
       element += size) {
    std::reverse(element, element + size);
  }
  return result;
}

}  // namespace

absl::StatusOr<v1::Tensor> ParseNpy(std::string_view bytes) {
  if (!absl::ConsumePrefix(&bytes, kMagic) || bytes.size() < 6) {
    return InvalidArgument("it is not a .npy or .npz file");
  }
  const int version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3) return InvalidArgument(".npy version ", version, " is not known");
  const size_t length_size = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[2], length_size);
  bytes.remove_prefix(2 + length_size);
  if (length > bytes.size()) return InvalidArgument("it is truncated within its header");
  ABSL_ASSIGN_OR_RETURN(const Header header, ParseHeader(bytes.substr(0, length)));
  bytes.remove_prefix(length);
  if (bytes.size() != header.type.bytes()) {
    return InvalidArgument(ToString(header.type), " takes ", header.type.bytes(),
                           " bytes, but it has ", bytes.size());
  }
  v1::Tensor tensor;
  tensor.set_dtype(Name(header.type.dtype));
  tensor.mutable_shape()->Assign(header.type.shape.begin(), header.type.shape.end());
  tensor.set_data(absl::Cord(ToWireOrder(header, bytes)));
  return tensor;
}

absl::StatusOr<TensorType> TypeOf(const v1::Tensor& tensor) {
  const std::optional<DType> dtype = DTypeFromName(tensor.dtype());
  if (!dtype) return Unimplemented("this client does not know the dtype ", Quote(tensor.dtype()));
  return TensorType{*dtype, Shape(tensor.shape().begin(), tensor.shape().end())};
}

absl::StatusOr<std::string> FormatNpy(const v1::Tensor& tensor) {
  constexpr size_t kPrefixBytes = 10;
  ABSL_ASSIGN_OR_RETURN(const TensorType type, TypeOf(tensor));
  std::string header =
      absl::StrCat("{'descr': '", SizeOf(type.dtype) == 1 ? "|" : "<",
                   kCodes[static_cast<size_t>(type.dtype)], "', 'fortran_order': False, 'shape': (",
                   absl::StrJoin(type.shape, ", "), type.rank() == 1 ? ",), }" : "), }");
  // The data starts at a multiple of 64 bytes.
  header.resize(RoundUp<size_t>(kPrefixBytes + header.size() + 1, 64) - kPrefixBytes, ' ');
  header.back() = '\n';
  std::string bytes(kMagic);
  bytes += {1, 0, static_cast<char>(header.size() & 0xFF), static_cast<char>(header.size() >> 8)};
  bytes += header;
  absl::AppendCordToString(tensor.data(), &bytes);
  return bytes;
}

}  // namespace opserve::cli
