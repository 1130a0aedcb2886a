// Ops that the importers emit where a conversion depends on dtypes or ranks, which are known only
// when a plan is built.

#include <numeric>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

absl::Status InferScalarLike(OpContext& op) {
  op.Replace(op.Constant({op.Type("X").dtype}, {op.attrs().Float("value")}));
  return absl::OkStatus();
}

absl::Status InferCastLike(OpContext& op) {
  op.Replace(Cast(op, op.Input("X"), op.Type("Y").dtype));
  return absl::OkStatus();
}

absl::Status InferInferenceDropout(OpContext& op) {
  if (op.attrs().Bool("training") && op.attrs().Float("ratio") != 0) {
    return Unimplemented("dropping elements at random, as in training, is not supported");
  }
  op.Replace(op.Input("X"));
  if (op.OutputCount("Mask") > 0)
    op.Replace(op.IntConstant({DType::kBool, op.Type("X").shape}, {1}));
  return absl::OkStatus();
}

absl::Status InferMoveAxis(OpContext& op) {
  const int64_t rank = op.Type("X").rank();
  ABSL_ASSIGN_OR_RETURN(const int64_t from, ResolveAxis("from", op.attrs().Int("from"), rank));
  ABSL_ASSIGN_OR_RETURN(const int64_t to, ResolveAxis("to", op.attrs().Int("to"), rank));
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  op.Replace(from == to ? op.Input("X")
                        : op.Emit("transpose2", {op.Input("X")}, {{"axis", order}}));
  return absl::OkStatus();
}

absl::Status InferCommonLength(OpContext& op) {
  const Dims first = op.Type("X").shape;
  for (const ValueId input : op.Inputs("X")) {
    const Dims shape = op.Type(input).shape;
    if (shape.empty() || shape[0] != first[0]) {
      return InvalidArgument("the inputs in slot X must have a first dimension in common, but are ",
                             ToString(first), " and ", ToString(shape));
    }
  }
  op.Replace(op.IntConstant({DType::kInt64}, {first[0]}));
  return absl::OkStatus();
}

absl::Status InferTypeEmptyStack(OpContext& op) {
  SymbolicType type{DTypeOfAttr(op, "dtype"), op.attrs().IntList("item_shape")};
  type.shape.insert(type.shape.begin(), 0);
  op.Replace(op.Type("X").shape == Dims{0} ? op.IntConstant(type, {0}) : op.Input("X"));
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterAdapterOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("scalar_like")
          .Doc("A 0-D tensor of another's dtype.")
          .Input("X", "Any tensor.")
          .Output("Out", "The value, in X's dtype.")
          .Attr(FloatAttr("value", "The value.").Default(0.0))
          .ReadsTypesOnly()
          .Infer(InferScalarLike),
      OpSchema("cast_like")
          .Doc("Converts to another tensor's dtype, as `cast` does.")
          .Input("X", "Any tensor.")
          .Input("Y", "Any tensor.")
          .Output("Out", "X, in Y's dtype.")
          .Infer(InferCastLike),
      OpSchema("inference_dropout")
          .Doc("ONNX's Dropout, where it drops nothing.")
          .Input("X", "Any tensor.")
          .Output("Out", "The same.")
          .Output("Mask", "True, in X's shape.", kOptional)
          .Attr(FloatAttr("ratio", "The share that training drops.").Default(0.5))
          .Attr(BoolAttr("training", "Refused unless `ratio` is 0.").Default(false))
          .Infer(InferInferenceDropout),
      OpSchema("move_axis")
          .Doc("Moves one axis, and keeps the others in order.")
          .Input("X", "Any tensor.")
          .Output("Out", "The transposed tensor.")
          .Attr(IntAttr("from", "The axis of X.").Default(0))
          .Attr(IntAttr("to", "Its position in Out.").Default(0))
          .Infer(InferMoveAxis),
      OpSchema("common_length")
          .Doc("The first dimension of tensors that must agree in it.")
          .Input("X", "The tensors.", kDuplicable)
          .Output("Out", "A 0-D int64.")
          .ReadsTypesOnly()
          .Infer(InferCommonLength),
      OpSchema("type_empty_stack")
          .Doc("Gives a type to what a loop has stacked in no iterations.")
          .Input("X", "An output in slot Stacked of `loop`.")
          .Output("Out", "X, unless its shape is [0].")
          .Attr(DTypeAttr("dtype", "An item's dtype.").Default(PaddleNumber(DType::kFloat32)))
          .Attr(IntsAttr("item_shape", "An item's shape.").Default(Ints()))
          .Infer(InferTypeEmptyStack),
  });
}

}  // namespace opserve
