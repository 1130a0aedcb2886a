// Ops that make a tensor from a description, or from another tensor as it is.

#include "absl/strings/numbers.h"
#include "core/ops/listed_values.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

absl::Status InferShape(OpContext& op) {
  const SymbolicType input = op.Type("Input");
  op.Replace(op.IntConstant({DTypeOfAttr(op, "dtype"), {input.rank()}}, input.shape));
  return absl::OkStatus();
}

absl::Status InferSize(OpContext& op) {
  op.Replace(op.IntConstant({DType::kInt64, {}}, {op.Type("Input").elements()}));
  return absl::OkStatus();
}

absl::Status InferFillConstant(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "shape", {"ShapeTensor", "ShapeTensorList"}));
  const SymbolicType type{DTypeOfAttr(op, "dtype"), op.attrs().SizeList("shape")};
  ABSL_RETURN_IF_ERROR(WithContext(Validate(type), "attribute 'shape'"));
  const std::string& text = op.attrs().String("str_value");
  double number = op.attrs().Float("value");
  if (op.Has("ValueTensor")) {
    if (op.Type("ValueTensor").elements() != 1) {
      return InvalidArgument("input ValueTensor must hold one value");
    }
    const ValueId value = Cast(op, op.Reshape(op.Input("ValueTensor"), {}), type.dtype);
    op.Replace(op.Emit("expand_v2", {value}, {{"shape", type.shape}}));
  } else if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) {
    op.Replace(op.IntConstant(type, {integer}));
  } else if (text.empty() || absl::SimpleAtod(text, &number)) {
    op.Replace(op.Constant(type, {number}));
  } else {
    return InvalidArgument("attribute 'str_value' is ", Quote(text), ": must be a number");
  }
  return absl::OkStatus();
}

absl::Status InferFillLike(OpContext& op) {
  const SymbolicType x = op.Type("X");
  const int64_t dtype = op.attrs().Int("dtype");
  op.Replace(op.Emit("fill_constant", {},
                     {{"shape", x.shape},
                      {"dtype", dtype == -1 ? PaddleNumber(x.dtype) : dtype},
                      {"value", op.attrs().Float("value")}}));
  return absl::OkStatus();
}

absl::Status InferZerosLike(OpContext& op) {
  op.Replace(op.Emit("fill_any_like", {op.Input("X")}));
  return absl::OkStatus();
}

absl::Status InferFillBatch(OpContext& op) {
  const Attributes& attrs = op.attrs();
  const SymbolicType input = op.Type("Input");
  Dims shape = attrs.SizeList("shape");
  ABSL_ASSIGN_OR_RETURN(const int64_t from,
                        ResolveAxis("input_dim_idx", attrs.Int("input_dim_idx"), input.rank()));
  ABSL_ASSIGN_OR_RETURN(const int64_t to, ResolveAxis("output_dim_idx", attrs.Int("output_dim_idx"),
                                                      std::ssize(shape)));
  shape[to] = input.shape[from];
  op.Replace(op.Emit("fill_constant", {},
                     {{"shape", shape},
                      {"dtype", attrs.Int("dtype")},
                      {"value", attrs.Float("value")},
                      {"str_value", attrs.String("str_value")}}));
  return absl::OkStatus();
}

absl::Status InferAssignValue(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const ValueId value, ListedValues(op, DTypeOfAttr(op, "dtype")));
  op.Replace(value);
  return absl::OkStatus();
}

absl::Status InferCast(OpContext& op) {
  const SymbolicType x = op.Type("X");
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
          .Output("Out", "One number per dimension.")
          .Attr(DTypeAttr("dtype", "The dtype of Out. Paddle has no such attribute.")
                    .Default(PaddleNumber(DType::kInt32)))
          .ReadsTypesOnly()
          .Infer(InferShape),
      OpSchema("size")
          .Doc("The number of a tensor's elements.")
          .Input("Input", "Any tensor.")
          .Output("Out", "A 0-D int64.")
          .ReadsTypesOnly()
          .Infer(InferSize),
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
      OpSchema("fill_any_like")
          .Doc("A tensor of another's shape, with one value throughout.")
          .Input("X", "Any tensor.")
          .Output("Out", "Of X's shape.")
          .Attr(FloatAttr("value", "The value.").Default(0.0))
          .Attr(IntAttr("dtype", "The dtype number of Out, or -1 for X's.").Default(-1))
          .ReadsTypesOnly()
          .Infer(InferFillLike),
      OpSchema("fill_zeros_like")
          .Doc("Zeros of another tensor's type.")
          .Input("X", "Any tensor.")
          .Output("Out", "Of X's shape and dtype.")
          .ReadsTypesOnly()
          .Infer(InferZerosLike),
      OpSchema("fill_constant_batch_size_like")
          .Doc("As fill_constant, with one dimension taken from another tensor.")
          .Input("Input", "Any tensor.")
          .Output("Out", "The tensor.")
          .Attr(IntsAttr("shape", "Its dimensions."))
          .Attr(IntAttr("input_dim_idx", "The dimension of Input to take.").Default(0))
          .Attr(IntAttr("output_dim_idx", "The one in `shape` that it replaces.").Default(0))
          .Attr(DTypeAttr("dtype", "The dtype of Out.").Default(PaddleNumber(DType::kFloat32)))
          .Attr(FloatAttr("value", "The value.").Default(0.0))
          .Attr(StringAttr("str_value", "The value as text; replaces `value`.").Default(""))
          .ReadsTypesOnly()
          .Infer(InferFillBatch),
      WithListedValues(OpSchema("assign_value"))
          .Doc("A tensor whose elements are listed in an attribute.")
          .Output("Out", "The tensor.")
          .Attr(DTypeAttr("dtype", "Its dtype."))
          .Infer(InferAssignValue),
      OpSchema("cast")
          .Doc("Converts to another dtype. A float becomes an integer by truncation and "
               "saturates, with NaN as 0; an integer wraps.")
          .Input("X", "Any tensor.")
          .Output("Out", "Of X's shape.")
          .Attr(IntAttr("in_dtype", "Unused.").Default(-1))
          .Attr(DTypeAttr("out_dtype", "The dtype of Out."))
          .Properties(kConvertsDType | kBitExact)
          .TestFloats({"X", kEpilogueSlot}, Always(ValueRange::Symmetric(512, 14)))
          .Infer(InferCast),
      OpSchema("assign")
          .Doc("Gives a tensor another name.")
          .Input("X", "Any tensor.")
          .Output("Out", "The same.")
          .Infer(InferAssign),
      OpSchema("share_data")
          .Doc("Gives a tensor another name.")
          .Input("X", "Any tensor.")
          .Output("Out", "The same.")
          .Infer(InferAssign),
  });
}

}  // namespace opserve
