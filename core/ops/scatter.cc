// Ops that copy a tensor and overwrite some of its elements.

#include <algorithm>

#include "core/base/limits.h"
#include "core/ops/gather.h"
#include "core/ops/listed_values.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/slicing.h"

namespace opserve {
namespace {

absl::Status InferScatterNd(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Updates"}));
  ABSL_ASSIGN_OR_RETURN(const Dims shape, ShapeOfNamedBlocks(op, 0));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Updates", shape));
  op.AddOutput(op.Type("X").WithLayout(Layout::kPlain));
  return absl::OkStatus();
}

absl::Status InferScatter(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "Ids"));
  Dims tuples = op.Type("Ids").shape;
  if (tuples.size() < 2) tuples.push_back(1);
  if (tuples.size() > 2 || tuples.back() != 1) {
    return InvalidArgument("input Ids must have shape [], [n] or [n,1], not ", ToString(tuples));
  }
  const ValueId index = op.Reshape(op.Input("Ids"), tuples);
  const auto put = [&](ValueId x, ValueId updates, const std::string& reduction) {
    return op.Emit("scatter_nd_add", {x, index, updates}, {{"reduction", reduction}});
  };
  if (op.attrs().Bool("overwrite")) {
    op.Replace(put(op.Input("X"), op.Input("Updates"), "assign"));
  } else {
    const ValueId zeros = op.Constant(op.Type("Updates").WithLayout(Layout::kPlain), {0});
    op.Replace(put(put(op.Input("X"), zeros, "assign"), op.Input("Updates"), "add"));
  }
  return absl::OkStatus();
}

absl::Status InferPutAlongAxis(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Input", "Value"}));
  ABSL_RETURN_IF_ERROR(ResolveAlongAxis(op));
  const SymbolicType input = op.Type("Input");
  const Dims index = op.Type("Index").shape;
  const Dims value = PadToRank(op.Type("Value").shape, index.size());
  for (size_t i = 0; i < value.size(); ++i) {
    if (value.size() > index.size() || (value[i] != 1 && value[i] < index[i])) {
      return InvalidArgument("input Value of shape ", ToString(value), " does not cover Index's, ",
                             ToString(index));
    }
  }
  if (op.attrs().String("Reduce") == "mean" && !IsFloat(input.dtype)) {
    return Unimplemented("attribute 'Reduce' is 'mean', which is not supported for ",
                         Name(input.dtype));
  }
  op.SetInput("Value", op.Reshape(op.Input("Value"), value));
  op.AddOutput(input.WithLayout(Layout::kPlain));
  return absl::OkStatus();
}

// The bounds are left to the kernel, so that one plan serves every iteration of a loop.
absl::Status InferSetValue(OpContext& op) {
  const SymbolicType input = op.Type("Input");
  if (!op.Has("ValueTensor")) {
    ABSL_ASSIGN_OR_RETURN(const ValueId value, ListedValues(op, input.dtype));
    op.SetInput("ValueTensor", value);
  }
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Input", "ValueTensor"}));
  ABSL_RETURN_IF_ERROR(
      WithContext(CheckRank(op.attrs().IntList("none_axes").size()), "attribute 'none_axes'"));
  for (const char* slot : {"StartsTensorList", "EndsTensorList", "StepsTensorList"}) {
    for (const ValueId bound : op.Inputs(slot)) {
      if (const SymbolicType type = op.Type(bound);
          IsFloat(type.dtype) || type.elements() > int64_t{kMaxRank}) {
        return InvalidArgument("input ", slot, " must hold an integer per axis, not ",
                               ToString(type));
      }
    }
  }
  op.AddOutput(input.WithLayout(Layout::kPlain));
  return absl::OkStatus();
}

absl::Status InferTensorScatter(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "Updates"}));
  const SymbolicType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, x.rank()));
  if (axis == 0) return OutOfRange("attribute 'axis' names axis 0, which is the batch");
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Updates", x.rank()));
  Dims updates = x.shape;
  updates[axis] = Min(x.shape[axis], op.Type("Updates").shape[axis]);
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Updates", updates));
  if (!op.Has("Starts")) op.SetInput("Starts", op.IntConstant({DType::kInt64, {x.shape[0]}}, {0}));
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "Starts"));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Starts", {x.shape[0]}));
  op.AddOutput(x.WithLayout(Layout::kPlain));
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterScatterOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("scatter")
          .Doc("Replaces entries along the first axis.")
          .Input("X", "Any tensor.")
          .Input("Ids", "Of shape [], [n] or [n,1]. Negative indices count from the end.")
          .Input("Updates", "One entry per index.")
          .Output("Out", "X, updated.")
          .Attr(BoolAttr("overwrite", "Of updates to one entry the last counts, else their sum.")
                    .Default(true))
          .Infer(InferScatter),
      OpSchema("scatter_nd_add")
          .Doc("Adds to the blocks that tuples of indices name.")
          .Input("X", "Any tensor.")
          .Input("Index", "Its last dimension holds the tuples. Negative ones count from the end.")
          .Input("Updates", "One block per tuple.")
          .Output("Out", "X, updated.")
          .Attr(StringAttr("reduction",
                           "What to do in place of adding. Paddle has no such attribute.")
                    .Default("add")
                    .OneOf({"assign", "add", "mul", "amax", "amin"}))
          .TestIntegers({"Index"}, IndexTuples)
          .Infer(InferScatterNd),
      OpSchema("put_along_axis")
          .Doc("Updates one element for each index, found by replacing its position along an axis.")
          .Input("Input", "Any tensor.")
          .Input("Index", "Of Input's rank. Negative indices count from the end.")
          .Input("Value", "Broadcasts to Index's shape, or is larger.")
          .Output("Result", "Input, updated.")
          .Attr(IntAttr("Axis", "The axis that the indices run along."))
          .Attr(StringAttr("Reduce", "How the values for one element combine.")
                    .Default("assign")
                    .OneOf({"assign", "add", "mul", "multiply", "mean", "amax", "amin"}))
          .Attr(BoolAttr("Include_self", "The old element is one of those values.").Default(true))
          .TestIntegers({"Index"}, IndicesAlongAxis)
          .Infer(InferPutAlongAxis),
      WithListedValues(OpSchema("set_value"))
          .Doc("Assigns to a slice. Bounds that come as tensors do not cause new plans.")
          .Input("Input", "Any tensor.")
          .Input("ValueTensor", "Broadcasts to the slice; replaces the listed values.", kOptional)
          .Input("StartsTensorList", "Replaces `starts`.", kOptional | kDuplicable)
          .Input("EndsTensorList", "Replaces `ends`.", kOptional | kDuplicable)
          .Input("StepsTensorList", "Replaces `steps`.", kOptional | kDuplicable)
          .Output("Out", "Input, updated.")
          .Attr(IntsAttr("axes", "The axes that the slice cuts."))
          .Attr(IntsAttr("starts", "The first index along each.").Default(Ints()))
          .Attr(IntsAttr("ends", "The index past the last along each.").Default(Ints()))
          .Attr(IntsAttr("steps", "The step along each; all 1, if empty.").Default(Ints()))
          .Attr(IntsAttr("decrease_axes", "Axes, cut to size 1, that the value lacks.")
                    .Default(Ints()))
          .Attr(IntsAttr("none_axes", "Axes before which the value has another of size 1.")
                    .Default(Ints())
                    .AtLeast(0))
          .Attr(IntAttr("dtype", "Unused.").Default(PaddleNumber(DType::kFloat32)))
          .Attr(SliceDialectAttr())
          .Properties(kMovesData)
          .Infer(InferSetValue),
      OpSchema("tensor_scatter")
          .Doc("Writes new steps into a cache of sequences. Paddle has no such op.")
          .Input("X", "The cache, with the batch first.")
          .Input("Updates", "Of X's shape, or shorter along `axis`.")
          .Input("Starts", "[batch]: where each sequence is written; 0, if absent.", kOptional)
          .Output("Out", "X, updated.")
          .Attr(IntAttr("axis", "The axis of the steps.").Default(-2))
          .Attr(BoolAttr("circular", "Steps past the end go to the start.").Default(false))
          .Properties(kMovesData)
          .TestIntegers({"Starts"}, Always(ValueRange::Below(1)))
          .Infer(InferTensorScatter),
  });
}

}  // namespace opserve
