// Ops that make a tensor from a description, or from another tensor as it is.

#include "absl/strings/numbers.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

absl::Status InferShape(OpContext& op) {
  const TensorType input = op.Type("Input");
  op.Replace(op.IntConstant({DType::kInt32, {input.rank()}}, input.shape));
  return absl::OkStatus();
}

absl::Status InferFillConstant(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "shape", {"ShapeTensor", "ShapeTensorList"}));
  const TensorType type{DTypeOfAttr(op, "dtype"), op.attrs().IntList("shape")};
  ABSL_RETURN_IF_ERROR(WithContext(Validate(type), "attribute 'shape'"));
  const std::string& text = op.attrs().String("str_value");
  double number = op.attrs().Float("value");
  if (op.Has("ValueTensor")) {
    if (op.Type("ValueTensor").elements() != 1) {
      return InvalidArgument("input ValueTensor must hold one value");
    }
    const ValueId value = Cast(op, op.Reshape(op.Input("ValueTensor"), {}), type.dtype);
    op.Replace(op.Emit("elementwise_add", {op.Constant(type, {0}), value}));
  } else if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) {
    op.Replace(op.IntConstant(type, {integer}));
  } else if (text.empty() || absl::SimpleAtod(text, &number)) {
    op.Replace(op.Constant(type, {number}));
  } else {
    return InvalidArgument("attribute 'str_value' is ", Quote(text), ": must be a number");
  }
  return absl::OkStatus();
}

absl::Status InferCast(OpContext& op) {
  const TensorType x = op.Type("X");
  if (const DType dtype = DTypeOfAttr(op, "out_dtype"); dtype != x.dtype) {
    op.AddOutput({dtype, x.shape});
  } else {
    op.Replace(op.Input("X"));
  }
  return absl::OkStatus();
}

absl::Status InferAssign(OpContext& op) {
  op.Replace(op.Input("X"));
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterCreationOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("shape")
          .Doc("A tensor's dimensions.")
          .Input("Input", "Any tensor.")
          .Output("Out", "One int32 per dimension.")
          .ReadsTypesOnly()
          .Infer(InferShape),
      OpSchema("fill_constant")
          .Doc("A tensor with one value throughout.")
          .Input("ValueTensor", "One value; replaces `str_value` and `value`.", kOptional)
          .Input("ShapeTensor", "Replaces ShapeTensorList and `shape`.", kOptional | kPlanTime)
          .Input("ShapeTensorList", "One tensor per dimension; replaces `shape`.",
                 kOptional | kDuplicable | kPlanTime)
          .Output("Out", "The tensor.")
          .Attr(IntsAttr("shape", "Its dimensions.").Default(Ints()))
          .Attr(DTypeAttr("dtype", "Its dtype.").Default(PaddleNumber(DType::kFloat32)))
          .Attr(FloatAttr("value", "The value.").Default(0.0))
          .Attr(StringAttr("str_value", "The value as text; replaces `value`.").Default(""))
          .Infer(InferFillConstant),
      OpSchema("cast")
          .Doc("Converts to another dtype. A float becomes an integer by truncation and "
               "saturates, with NaN as 0; an integer wraps.")
          .Input("X", "Any tensor.")
          .Output("Out", "Of X's shape.")
          .Attr(IntAttr("in_dtype", "Unused.").Default(-1))
          .Attr(DTypeAttr("out_dtype", "The dtype of Out."))
          .Infer(InferCast),
      OpSchema("assign")
          .Doc("Gives a tensor another name.")
          .Input("X", "Any tensor.")
          .Output("Out", "The same.")
          .Infer(InferAssign),
  });
}

}  // namespace opserve
