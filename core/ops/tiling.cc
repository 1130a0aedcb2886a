// Ops that repeat, stack and rearrange whole tensors.

#include <algorithm>
#include <limits>
#include <utility>

#include "core/base/limits.h"
#include "core/ops/gather.h"
#include "core/ops/ops.h"
#include "core/ops/padding.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/slicing.h"

namespace opserve {
namespace {

absl::Status InferExpand(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "shape", {"Shape", "expand_shapes_tensor"}));
  const SymbolicType x = op.Type("X");
  const Dims asked = op.attrs().SizeList("shape");
  const bool two_way = op.attrs().Bool("two_way");
  Dims shape = two_way ? PadToRank(asked, x.rank()) : asked;
  if (shape.size() > kMaxRank)
    return WithContext(Validate(x.WithShape(shape)), "attribute 'shape'");
  const Dims from = PadToRank(x.shape, shape.size());
  bool fits = from.size() == shape.size();
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    if (shape[i] == (two_way ? 1 : -1)) shape[i] = from[i];
    fits = shape[i] >= 0 && (from[i] == 1 || from[i] == shape[i]);
  }
  if (!fits) {
    return InvalidArgument("attribute 'shape' is ", ToString(asked), ", to which X's shape, ",
                           ToString(x.shape), ", does not broadcast");
  }
  if (shape == from) {
    op.Replace(op.Reshape(op.Input("X"), shape));
  } else {
    SetGather(op, x.WithShape(shape), {0, shape, BroadcastStrides(from)});
  }
  return absl::OkStatus();
}

absl::Status InferExpandAs(OpContext& op) {
  const Dims shape = op.Has("Y") ? op.Type("Y").shape : op.attrs().SizeList("target_shape");
  op.Replace(op.Emit("expand_v2", {op.Input("X")}, {{"shape", shape}}));
  return absl::OkStatus();
}

absl::Status InferTile(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "repeat_times", {"RepeatTimes", "repeat_times_tensor"}));
  const SymbolicType x = op.Type("X");
  const Dims repeats = PadToRank(op.attrs().SizeList("repeat_times"), x.rank());
  ABSL_RETURN_IF_ERROR(WithContext(Validate(x.WithShape(repeats)), "attribute 'repeat_times'"));
  const Dims from = PadToRank(x.shape, repeats.size());
  const Dims strides = RowMajorStrides(from);
  SymbolicGather gather;
  for (size_t i = 0; i < from.size(); ++i) {
    gather.shape.insert(gather.shape.end(), {repeats[i], from[i]});
    gather.strides.insert(gather.strides.end(), {0, strides[i]});
  }
  if (!WithinElementLimit(gather.shape)) {
    return ResourceExhausted("attribute 'repeat_times' is ", ToString(repeats),
                             ": the result would pass any memory limit (--max-memory)");
  }
  Dims shape = from;
  for (size_t i = 0; i < shape.size(); ++i) shape[i] *= repeats[i];
  if (shape == from) {
    op.Replace(op.Reshape(op.Input("X"), shape));
  } else {
    SetGather(op, x.WithShape(std::move(shape)), gather);
  }
  return absl::OkStatus();
}

absl::Status InferOlderTile(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "expand_times", {"ExpandTimes", "expand_times_tensor"}));
  const Dims times = op.attrs().SizeList("expand_times");
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", std::ssize(times)));
  op.Replace(op.Emit("tile", {op.Input("X")}, {{"repeat_times", times}}));
  return absl::OkStatus();
}

absl::Status InferMeshgrid(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X"}));
  const std::vector<ValueId>& lists = op.Inputs("X");
  ABSL_RETURN_IF_ERROR(CheckRank(lists.size()));
  if (op.OutputCount("Out") != lists.size()) {
    return InvalidArgument("slots X and Out must have equally many variables, not ", lists.size(),
                           " and ", op.OutputCount("Out"));
  }
  Dims grid;
  for (const ValueId list : lists) {
    const SymbolicType type = op.Type(list);
    if (type.rank() > 1) return InvalidArgument("input X must be lists, not ", ToString(type));
    grid.push_back(type.elements());
  }
  for (size_t i = 0; i < lists.size(); ++i) {
    Dims line(grid.size(), 1);
    line[i] = grid[i];
    op.Replace(op.Emit("expand_v2", {op.Reshape(lists[i], line)}, {{"shape", grid}}));
  }
  return absl::OkStatus();
}

absl::Status InferStack(OpContext& op) {
  const Dims first = op.Type("X").shape;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, std::ssize(first) + 1));
  std::vector<ValueId> pieces;
  for (const ValueId piece : op.Inputs("X")) {
    Dims shape = op.Type(piece).shape;
    if (shape != first) {
      return InvalidArgument("input X has shapes ", ToString(first), " and ", ToString(shape),
                             ", which differ");
    }
    shape.insert(shape.begin() + axis, 1);
    pieces.push_back(op.Reshape(piece, shape));
  }
  op.Replace(op.Emit("concat", pieces, {{"axis", axis}}));
  return absl::OkStatus();
}

absl::Status Unstack(OpContext& op, std::string_view slot) {
  const Dims shape = op.Type("X").shape;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, std::ssize(shape)));
  const size_t count = op.OutputCount(slot);
  if (count == 0 || shape[axis] != count) {
    return InvalidArgument("axis ", axis, " has ", shape[axis], " entries, but slot ", slot,
                           " has ", count, " variables");
  }
  for (const ValueId piece :
       op.EmitAll("split", {op.Input("X")}, {{"axis", axis}, {"num", shape[axis]}}, count)) {
    op.Replace(op.Reshape(piece, WithoutAxes(shape, {axis})));
  }
  return absl::OkStatus();
}

absl::Status InferFlip(OpContext& op) {
  const Ints& axes = op.attrs().IntList("axis");
  for (const int64_t axis : axes) {
    ABSL_RETURN_IF_ERROR(ResolveAxis("axis", axis, op.Type("X").rank()).status());
  }
  op.Replace(op.Emit("strided_slice", {op.Input("X")},
                     {{"axes", axes},
                      {"starts", Ints(axes.size(), -1)},
                      {"ends", Ints(axes.size(), std::numeric_limits<int64_t>::min())},
                      {"strides", Ints(axes.size(), -1)}}));
  return absl::OkStatus();
}

absl::Status InferRoll(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "shifts", {"ShiftsTensor"}));
  const SymbolicType x = op.Type("X");
  const Ints& shifts = op.attrs().IntList("shifts");
  Ints axes = op.attrs().IntList("axis");
  const Dims shape = axes.empty() ? Dims{x.elements()} : x.shape;
  if (axes.empty()) axes = {0};
  if (shifts.size() != axes.size()) {
    return InvalidArgument("attribute 'shifts' must have ", axes.size(), " values, not ",
                           shifts.size());
  }
  Dims totals(shape.size(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxis("axis", axes[i], std::ssize(shape)));
    const Dim size = Max(shape[axis], 1);
    // Most shifts are shorter than the axis, and need no division.
    Dim total = shifts[i] > -size && shifts[i] < size ? shifts[i] : shifts[i] % size;
    total += totals[axis] + (shifts[i] < 0 ? size : 0);
    totals[axis] = total < size ? total : total % size;
  }
  ValueId value = op.Reshape(op.Input("X"), shape);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (totals[axis] == 0) continue;
    const std::vector<ValueId> parts =
        op.EmitAll("split", {value}, {{"axis", axis}, {"sections", Dims{-1, totals[axis]}}}, 2);
    value = op.Emit("concat", {parts[1], parts[0]}, {{"axis", axis}});
  }
  op.Replace(op.Reshape(value, x.shape));
  return absl::OkStatus();
}

absl::Status InferTriangle(OpContext& op) {
  const SymbolicType x = op.Type("X");
  if (x.rank() < 2) return InvalidArgument("input X must have at least 2 dimensions");
  op.AddOutput(x.WithLayout(Layout::kPlain));
  return absl::OkStatus();
}

}  // namespace

absl::Status RegisterTilingOps(OpRegistry& registry) {
  constexpr int kTensor = kOptional | kPlanTime;
  constexpr int kTensorList = kTensor | kDuplicable;
  return registry.AddAll({
      OpSchema("expand_v2")
          .Doc("Broadcasts a tensor to a shape.")
          .Input("X", "Any tensor.")
          .Input("Shape", "Replaces expand_shapes_tensor and `shape`.", kTensor)
          .Input("expand_shapes_tensor", "One tensor per dimension; replaces `shape`.", kTensorList)
          .Output("Out", "The broadcast tensor.")
          .Attr(IntsAttr("shape", "The shape of Out; -1 keeps X's dimension.").Default(Ints()))
          .Attr(BoolAttr("two_way",
                         "`shape` broadcasts to X's too, as in ONNX. Paddle has no such attribute.")
                    .Default(false))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferExpand),
      OpSchema("expand_as_v2")
          .Doc("Broadcasts a tensor to another's shape.")
          .Input("X", "Any tensor.")
          .Input("Y", "Its shape replaces `target_shape`.", kOptional)
          .Output("Out", "The broadcast tensor.")
          .Attr(IntsAttr("target_shape", "The shape of Out.").Default(Ints()))
          .Infer(InferExpandAs),
      OpSchema("tile")
          .Doc("Repeats a tensor along its axes.")
          .Input("X", "Any tensor.")
          .Input("RepeatTimes", "Replaces repeat_times_tensor and `repeat_times`.", kTensor)
          .Input("repeat_times_tensor", "One tensor per axis; replaces `repeat_times`.",
                 kTensorList)
          .Output("Out", "The repeated tensor.")
          .Attr(IntsAttr("repeat_times", "The copies along each axis, aligned at the end.")
                    .Default(Ints()))
          .Properties(kMovesData | kHalfSafe)
          .Infer(InferTile),
      OpSchema("expand")
          .Doc("The older form of tile.")
          .Input("X", "Any tensor.")
          .Input("ExpandTimes", "Replaces expand_times_tensor and `expand_times`.", kTensor)
          .Input("expand_times_tensor", "One tensor per axis; replaces `expand_times`.",
                 kTensorList)
          .Output("Out", "The repeated tensor.")
          .Attr(IntsAttr("expand_times", "The copies along each axis.").Default(Ints()))
          .Infer(InferOlderTile),
      OpSchema("meshgrid")
          .Doc("Broadcasts each of several lists along its own axis of a grid.")
          .Input("X", "The lists.", kDuplicable)
          .Output("Out", "One grid per list.", kDuplicable)
          .Infer(InferMeshgrid),
      OpSchema("stack")
          .Doc("Joins tensors along a new axis.")
          .Input("X", "Tensors of one shape.", kDuplicable)
          .Output("Y", "The stack.")
          .Attr(IntAttr("axis", "The place of the new axis.").Default(0))
          .Infer(InferStack),
      OpSchema("unstack")
          .Doc("Takes a tensor apart along an axis.")
          .Input("X", "Any tensor.")
          .Output("Y", "One tensor, without that axis, per entry.", kDuplicable)
          .Attr(IntAttr("axis", "The axis to remove.").Default(0))
          .Attr(IntAttr("num", "Unused.").Default(0))
          .Infer([](OpContext& op) { return Unstack(op, "Y"); }),
      OpSchema("unbind")
          .Doc("Takes a tensor apart along an axis.")
          .Input("X", "Any tensor.")
          .Output("Out", "One tensor, without that axis, per entry.", kDuplicable)
          .Attr(IntAttr("axis", "The axis to remove.").Default(0))
          .Infer([](OpContext& op) { return Unstack(op, "Out"); }),
      OpSchema("flip")
          .Doc("Reverses the order along some axes.")
          .Input("X", "Any tensor.")
          .Output("Out", "Of X's shape.")
          .Attr(IntsAttr("axis", "The axes to reverse."))
          .Infer(InferFlip),
      OpSchema("roll")
          .Doc("Shifts along some axes; what leaves at one end comes back at the other.")
          .Input("X", "Any tensor.")
          .Input("ShiftsTensor", "Replaces `shifts`.", kTensor)
          .Output("Out", "Of X's shape.")
          .Attr(IntsAttr("shifts", "How far, along each axis.").Default(Ints()))
          .Attr(IntsAttr("axis", "The axes; if empty, X is shifted as one list.").Default(Ints()))
          .Infer(InferRoll),
      OpSchema("tril_triu")
          .Doc("Keeps a triangle of each matrix, and makes the rest 0.")
          .Input("X", "Matrices, in the last two dimensions.")
          .Output("Out", "Of X's shape.")
          .Attr(
              IntAttr("diagonal", "The last one kept; above the main one if positive.").Default(0))
          .Attr(BoolAttr("lower", "Keeps the lower triangle, not the upper.").Default(false))
          .Properties(kMovesData)
          .Infer(InferTriangle),
  });
}

}  // namespace opserve
