// Ops that depend on the order of the elements along an axis: ranking them, and running totals.

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/unary.h"

namespace opserve {
namespace {

// A 0-D tensor counts as one element along axis 0.
absl::StatusOr<int64_t> ResolveLineAxis(OpContext& op) {
  return ResolveAxisAttr(op, std::max<int64_t>(op.Type("X").rank(), 1));
}

Dim LengthAlong(const Dims& shape, int64_t axis) { return shape.empty() ? 1 : shape[axis]; }

absl::Status ApplyFlatten(OpContext& op) {
  if (!op.attrs().Bool("flatten")) return absl::OkStatus();
  op.SetInput("X", op.Reshape(op.Input("X"), {op.Type("X").elements()}));
  op.attrs().Set("axis", 0);
  op.attrs().Set("flatten", false);
  return op.status();
}

absl::Status InferArgExtreme(OpContext& op) {
  const int64_t number = op.attrs().Int("dtype");
  const DType dtype =
      number == -1 ? DType::kInt64 : DTypeFromPaddle(number).value_or(DType::kFloat32);
  if (dtype != DType::kInt32 && dtype != DType::kInt64) {
    return InvalidArgument("attribute 'dtype' is ", number, ": must be 2, 3 or -1");
  }
  const int64_t rank = op.Type("X").rank();
  const bool flatten = op.attrs().Bool("flatten");
  ABSL_RETURN_IF_ERROR(ApplyFlatten(op));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveLineAxis(op));
  Dims shape = op.Type("X").shape;
  if (LengthAlong(shape, axis) == 0) {
    return InvalidArgument("input X has no elements along axis ", axis);
  }
  if (op.attrs().Bool("keepdims")) {
    // As in Paddle, a 0-D tensor gains the axis unless it was flattened.
    if (flatten || rank == 0) {
      shape.assign(flatten ? rank : 1, 1);
    } else {
      shape[axis] = 1;
    }
  } else if (!shape.empty()) {
    shape.erase(shape.begin() + axis);
  }
  op.AddOutput({dtype, std::move(shape)});
  return absl::OkStatus();
}

absl::Status InferTopK(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "k", {"K"}));
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveLineAxis(op));
  SymbolicType type = op.Type("X");
  const Dim k = op.attrs().Size("k");
  const int64_t least = type.shape.empty() ? 1 : 0;
  if (const Dim length = LengthAlong(type.shape, axis); k < least || k > length) {
    return OutOfRange("k is ", k, ", outside [", least, ", ", length, "]");
  }
  if (!type.shape.empty()) type.shape[axis] = k;
  op.AddOutput(type);
  op.AddOutput({DType::kInt64, type.shape});
  return absl::OkStatus();
}

absl::Status ReplaceWithTopK(OpContext& op, const Attributes& attrs) {
  for (const ValueId result : op.EmitAll("top_k_v2", {op.Input("X")}, attrs)) op.Replace(result);
  return absl::OkStatus();
}

absl::Status InferOldTopK(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "k", {"K"}));
  return ReplaceWithTopK(op, op.attrs());
}

absl::Status InferArgsort(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveLineAxis(op));
  return ReplaceWithTopK(op, {{"k", LengthAlong(op.Type("X").shape, axis)},
                              {"axis", axis},
                              {"largest", op.attrs().Bool("descending")}});
}

absl::Status InferHardmax(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  const SymbolicType type = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, type.rank()));
  if (type.elements() == 0) {
    op.Replace(op.Input("X"));
    return absl::OkStatus();
  }
  const Dim outer = ProductBefore(type.shape, axis);
  const Dim inner = op.attrs().Bool("to_last_axis") ? 1 : ProductAfter(type.shape, axis);
  const Dim length = type.elements() / outer / inner;
  const ValueId best = op.Emit("arg_max", {op.Reshape(op.Input("X"), {outer, length, inner})},
                               {{"axis", 1}, {"keepdims", true}});
  const ValueId positions = op.Emit("cumsum", {op.IntConstant({DType::kInt64, {length, 1}}, {1})},
                                    {{"axis", 0}, {"exclusive", true}});
  op.Replace(op.Reshape(Cast(op, op.Emit("equal", {best, positions}), type.dtype), type.shape));
  return absl::OkStatus();
}

absl::Status InferCumsum(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  ABSL_RETURN_IF_ERROR(ApplyFlatten(op));
  ABSL_RETURN_IF_ERROR(ResolveLineAxis(op).status());
  op.AddOutput(op.Type("X").WithLayout(Layout::kPlain));
  return absl::OkStatus();
}

absl::Status InferCumprod(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectNumber(op, "X"));
  const SymbolicType type = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("dim", op.attrs().Int("dim"),
                                                        std::max<int64_t>(type.rank(), 1)));
  op.attrs().Set("axis", axis);
  op.AddOutput(type.WithLayout(Layout::kPlain));
  return absl::OkStatus();
}

AttrSpec AxisAttr() { return IntAttr("axis", "The axis.").Default(-1); }
AttrSpec FlattenAttr() { return BoolAttr("flatten", "Treat X as one long line.").Default(false); }

OpSchema ArgExtreme(std::string name, const std::string& which) {
  return OpSchema(std::move(name))
      .Doc("The position of the first " + which + " element along an axis, or of the first NaN.")
      .Input("X", "Any tensor.")
      .Output("Out", "The positions.")
      .Attr(AxisAttr())
      .Attr(BoolAttr("keepdims", "Keep the axis, with size 1.").Default(false))
      .Attr(FlattenAttr())
      .Attr(IntAttr("dtype", "Out's dtype: 2 for int32, and 3 or -1 for int64.").Default(3))
      .Attr(BoolAttr("select_last_index", "For ONNX: the last, not the first.").Default(false))
      .Infer(InferArgExtreme);
}

OpSchema Ranking(std::string name, const std::string& doc) {
  return OpSchema(std::move(name))
      .Doc(doc + " Equal elements keep their order, and NaN counts as the largest.")
      .Input("X", "Any tensor.")
      .Output("Out", "The elements.")
      .Output("Indices", "Their positions along the axis, as int64.", kOptional);
}

OpSchema TopK(std::string name, const std::string& doc) {
  return Ranking(std::move(name), doc)
      .Input("K", "One value that replaces `k`.", kOptional | kPlanTime)
      .Attr(IntAttr("k", "How many to keep.").Default(1));
}

OpSchema Running(std::string name, std::string doc) {
  return UnaryOp(std::move(name), std::move(doc))
      .Attr(BoolAttr("exclusive", "Leave each element out of its own result.").Default(false))
      .Attr(BoolAttr("reverse", "Run from the end.").Default(false));
}

}  // namespace

absl::Status RegisterSortingOps(OpRegistry& registry) {
  return registry.AddAll({
      ArgExtreme("arg_max", "largest"),
      ArgExtreme("arg_min", "smallest"),
      TopK("top_k_v2", "The k largest or smallest elements along an axis.")
          .Attr(AxisAttr())
          .Attr(BoolAttr("largest", "If false, the smallest.").Default(true))
          .Attr(BoolAttr("sorted", "Has no effect: the result is always sorted.").Default(true))
          .Properties(kBitExact)
          .Infer(InferTopK),
      TopK("top_k", "The k largest elements along the last axis.").Infer(InferOldTopK),
      Ranking("argsort", "Sorts along an axis.")
          .Attr(AxisAttr())
          .Attr(BoolAttr("descending", "Put the largest first.").Default(false))
          .Attr(BoolAttr("stable", "Has no effect: the sort is always stable.").Default(false))
          .Infer(InferArgsort),
      UnaryOp("hardmax", "1 at the first largest element along an axis, and 0 elsewhere.")
          .Attr(AxisAttr())
          .Attr(BoolAttr("to_last_axis", "Treat `axis` and all after it as one.").Default(false))
          .Infer(InferHardmax),
      Running("cumsum", "The running sum along an axis. Integers wrap.")
          .Attr(AxisAttr())
          .Attr(FlattenAttr())
          .Infer(InferCumsum),
      Running("cumprod", "The running product along an axis. Integers wrap.")
          .Attr(IntAttr("dim", "The axis."))
          .TestFloats({"X", kEpilogueSlot}, Always(kNearOne))
          .Infer(InferCumprod),
  });
}

}  // namespace opserve
