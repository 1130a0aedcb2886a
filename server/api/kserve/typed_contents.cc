#include "server/api/kserve/typed_contents.h"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "server/models/config/datatypes.h"

namespace opserve::kserve {
namespace {

using Contents = inference::InferTensorContents;

// Accesses the repeated field that holds elements of type T as values of type Wire.
template <typename T, typename Wire>
struct ContentsAccessor {
  using Element = T;
  std::string_view name;
  const google::protobuf::RepeatedField<Wire>& (Contents::*get)() const;
  google::protobuf::RepeatedField<Wire>* (Contents::*mutate)();
};

template <typename T>
ContentsAccessor<T, int32_t> IntAccessor() {
  return {"int_contents", &Contents::int_contents, &Contents::mutable_int_contents};
}

template <typename T>
ContentsAccessor<T, uint32_t> UnsignedAccessor() {
  return {"uint_contents", &Contents::uint_contents, &Contents::mutable_uint_contents};
}

template <typename Visit>
auto WithAccessor(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kBool:
      return visit(ContentsAccessor<uint8_t, bool>{"bool_contents", &Contents::bool_contents,
                                                   &Contents::mutable_bool_contents});
    case DType::kUInt8:
      return visit(UnsignedAccessor<uint8_t>());
    case DType::kUInt16:
      return visit(UnsignedAccessor<uint16_t>());
    case DType::kUInt32:
      return visit(UnsignedAccessor<uint32_t>());
    case DType::kUInt64:
      return visit(ContentsAccessor<uint64_t, uint64_t>{
          "uint64_contents", &Contents::uint64_contents, &Contents::mutable_uint64_contents});
    case DType::kInt8:
      return visit(IntAccessor<int8_t>());
    case DType::kInt16:
      return visit(IntAccessor<int16_t>());
    case DType::kInt32:
      return visit(IntAccessor<int32_t>());
    case DType::kInt64:
      return visit(ContentsAccessor<int64_t, int64_t>{"int64_contents", &Contents::int64_contents,
                                                      &Contents::mutable_int64_contents});
    case DType::kFloat64:
      return visit(ContentsAccessor<double, double>{"fp64_contents", &Contents::fp64_contents,
                                                    &Contents::mutable_fp64_contents});
    default:
      return visit(ContentsAccessor<float, float>{"fp32_contents", &Contents::fp32_contents,
                                                  &Contents::mutable_fp32_contents});
  }
}

}  // namespace

bool HasTypedForm(DType dtype) { return dtype != DType::kFloat16 && dtype != DType::kBFloat16; }

int64_t CountElements(const Contents& contents) {
  return int64_t{contents.bool_contents_size()} + contents.int_contents_size() +
         contents.int64_contents_size() + contents.uint_contents_size() +
         contents.uint64_contents_size() + contents.fp32_contents_size() +
         contents.fp64_contents_size() + contents.bytes_contents_size();
}

absl::Status CheckContents(const Contents& contents, const TensorType& type) {
  if (!HasTypedForm(type.dtype)) {
    return InvalidArgument(Datatype(type.dtype), " can be sent only in raw_input_contents");
  }
  return WithAccessor(type.dtype, [&]<typename T, typename Wire>(
                                      const ContentsAccessor<T, Wire>& field) {
    const auto& values = (contents.*field.get)();
    if (CountElements(contents) != values.size()) {
      return InvalidArgument("the elements of ", Datatype(type.dtype), " belong in ", field.name);
    }
    if (values.size() != type.elements()) {
      return InvalidArgument("shape ", ToString(type.shape), " takes ", type.elements(),
                             " elements, but ", field.name, " has ", values.size());
    }
    if constexpr (sizeof(T) < sizeof(Wire)) {
      for (const Wire value : values) {
        if (!std::in_range<T>(value)) {
          return InvalidArgument(value, " does not fit ", Datatype(type.dtype));
        }
      }
    }
    return absl::OkStatus();
  });
}

void ReadContents(const Contents& contents, const Tensor& target) {
  WithAccessor(target.type().dtype,
               [&]<typename T, typename Wire>(const ContentsAccessor<T, Wire>& field) {
                 const auto& values = (contents.*field.get)();
                 std::copy_n(values.data(), values.size(), target.as<T>());
               });
}

void WriteContents(const Tensor& tensor, Contents& contents) {
  WithAccessor(
      tensor.type().dtype, [&]<typename T, typename Wire>(const ContentsAccessor<T, Wire>& field) {
        (contents.*field.mutate)()->Add(tensor.as<T>(), tensor.as<T>() + tensor.type().elements());
      });
}

}  // namespace opserve::kserve
