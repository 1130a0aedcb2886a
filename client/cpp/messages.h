#ifndef OPSERVE_CLIENT_CPP_MESSAGES_H_
#define OPSERVE_CLIENT_CPP_MESSAGES_H_

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "opserve/v1/opserve.pb.h"

// Helpers for filling and reading the service's messages.

namespace opserve::client {

using AttrValue = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>>;

// Builds an OpDesc: Op("relu").Input("X", {"x"}).Output("Out", {"y"}). Not thread-safe.
class Op {
 public:
  explicit Op(std::string_view type) { desc_.set_type(type); }

  Op& Input(std::string_view slot, const std::vector<std::string>& variables);
  Op& Output(std::string_view slot, const std::vector<std::string>& variables);
  Op& Attr(std::string_view name, const AttrValue& value);
  Op& Attr(std::string_view name, std::initializer_list<int64_t> values) {
    return Attr(name, std::vector(values));
  }

  const v1::OpDesc& desc() const { return desc_; }

 private:
  v1::OpDesc desc_;
};

template <typename T>
inline constexpr std::string_view kDTypeName = T::kHasNoDType;
template <>
inline constexpr std::string_view kDTypeName<float> = "float32";
template <>
inline constexpr std::string_view kDTypeName<double> = "float64";
template <>
inline constexpr std::string_view kDTypeName<int8_t> = "int8";
template <>
inline constexpr std::string_view kDTypeName<uint8_t> = "uint8";
template <>
inline constexpr std::string_view kDTypeName<int16_t> = "int16";
template <>
inline constexpr std::string_view kDTypeName<int32_t> = "int32";
template <>
inline constexpr std::string_view kDTypeName<int64_t> = "int64";
template <>
inline constexpr std::string_view kDTypeName<uint16_t> = "uint16";
template <>
inline constexpr std::string_view kDTypeName<uint32_t> = "uint32";
template <>
inline constexpr std::string_view kDTypeName<uint64_t> = "uint64";

// `data` is row-major and little-endian.
v1::Tensor MakeTensor(std::string_view name, std::string_view dtype,
                      const std::vector<int64_t>& shape, std::string data);

template <typename T>
v1::Tensor MakeTensor(std::string_view name, const std::vector<int64_t>& shape,
                      const std::vector<T>& values) {
  return MakeTensor(name, kDTypeName<T>, shape,
                    {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)});
}

// Fails unless the tensor has this dtype and `target` is of its size.
absl::Status CopyData(const v1::Tensor& tensor, std::string_view dtype,
                      std::span<std::byte> target);

template <typename T>
absl::StatusOr<std::vector<T>> ValuesOf(const v1::Tensor& tensor) {
  std::vector<T> values(tensor.data().size() / sizeof(T));
  absl::Status status = CopyData(tensor, kDTypeName<T>, std::as_writable_bytes(std::span(values)));
  if (!status.ok()) return status;
  return values;
}

}  // namespace opserve::client

#endif  // OPSERVE_CLIENT_CPP_MESSAGES_H_
