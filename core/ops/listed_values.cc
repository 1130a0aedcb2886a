#include "core/ops/listed_values.h"

#include <array>

namespace opserve {
namespace {

constexpr std::array kFloatLists = {"values", "fp16_values", "fp32_values", "fp64_values"};
constexpr std::array kIntLists = {"bool_values", "int32_values", "int64_values"};

}  // namespace

OpSchema WithListedValues(OpSchema schema) {
  constexpr const char* kDoc = "The values, row-major. The first list that has any counts.";
  schema.Attr(IntsAttr("shape", "The shape of the listed values.").Default(Ints()));
  for (const char* name : kFloatLists) schema.Attr(FloatsAttr(name, kDoc).Default(Floats()));
  for (const char* name : kIntLists) schema.Attr(IntsAttr(name, kDoc).Default(Ints()));
  return schema;
}

absl::StatusOr<ValueId> ListedValues(OpContext& op, DType dtype) {
  const TensorType type{dtype, op.attrs().IntList("shape")};
  ABSL_RETURN_IF_ERROR(WithContext(Validate(type), "attribute 'shape'"));
  Floats floats;
  Ints ints;
  for (const char* name : kFloatLists) {
    if (floats.empty()) floats = op.attrs().FloatList(name);
  }
  for (const char* name : kIntLists) {
    if (floats.empty() && ints.empty()) ints = op.attrs().IntList(name);
  }
  if (const int64_t count = std::ssize(floats) + std::ssize(ints); count != type.elements()) {
    return InvalidArgument("attribute 'shape' is ", ToString(type.shape), ", but ", count,
                           " values are listed");
  }
  return floats.empty() ? op.IntConstant(type, ints) : op.Constant(type, floats);
}

}  // namespace opserve
