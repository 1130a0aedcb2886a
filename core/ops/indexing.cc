// Ops that pick elements by indices in a tensor.

#include <utility>

#include "core/ops/gather.h"
#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"

namespace opserve {
namespace {

absl::Status InferTake(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "Index"));
  const SymbolicType x = op.Type("X");
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, x.rank()));
  const Dims index = op.Type("Index").shape;
  Dims shape = x.shape;
  shape.insert(shape.erase(shape.begin() + axis), index.begin(), index.end());
  op.AddOutput(x.WithShape(std::move(shape)));
  return absl::OkStatus();
}

absl::Status TakeByList(OpContext& op, std::string_view axis_name) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        ResolveAxis(axis_name, op.attrs().Int(axis_name), op.Type("X").rank()));
  Dims list = op.Type("Index").shape;
  if (list.size() == 2 && list[1] == 1) list.pop_back();
  if (list.size() > 1) {
    return InvalidArgument("input Index must have shape [], [n] or [n,1], not ", ToString(list));
  }
  op.Replace(
      op.Emit("take", {op.Input("X"), op.Reshape(op.Input("Index"), list)}, {{"axis", axis}}));
  return absl::OkStatus();
}

absl::Status InferGather(OpContext& op) {
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "axis", {"Axis"}));
  return TakeByList(op, "axis");
}

absl::Status InferIndexSelect(OpContext& op) { return TakeByList(op, "dim"); }

absl::Status InferEmbedding(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "W", 2));
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "Ids"));
  const SymbolicType table = op.Type("W");
  Dims shape = op.Type("Ids").shape;
  shape.push_back(table.shape[1]);
  op.attrs() = {{"padding_idx", op.attrs().Int("padding_idx")}};
  op.AddOutput(table.WithShape(std::move(shape)));
  return absl::OkStatus();
}

absl::Status InferColumnEmbedding(OpContext& op) {
  Dims shape = op.Type("Ids").shape;
  if (shape.empty() || shape.back() != 1) {
    return InvalidArgument("input Ids must end in a dimension of 1, not be ", ToString(shape));
  }
  shape.pop_back();
  op.Replace(
      op.Emit("lookup_table_v2", {op.Input("W"), op.Reshape(op.Input("Ids"), shape)}, op.attrs()));
  return absl::OkStatus();
}

absl::Status InferGatherNd(OpContext& op) {
  ABSL_ASSIGN_OR_RETURN(Dims shape, ShapeOfNamedBlocks(op, op.attrs().Int("batch_dims")));
  op.AddOutput(op.Type("X").WithShape(std::move(shape)));
  return absl::OkStatus();
}

absl::Status InferTakeAlongAxis(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ResolveAlongAxis(op));
  op.AddOutput(op.Type("Input").WithShape(op.Type("Index").shape));
  return absl::OkStatus();
}

absl::Status InferIndexSample(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "X", 2));
  op.Replace(op.Emit("take_along_axis", {op.Input("X"), op.Input("Index")}, {{"Axis", 1}}));
  return absl::OkStatus();
}

absl::Status InferOneHot(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "X"));
  ABSL_RETURN_IF_ERROR(OverrideAttr(op, "depth", {"depth_tensor"}));
  const Dim depth = op.attrs().Size("depth");
  if (depth < 1) return OutOfRange("attribute 'depth' is ", depth, ": must be at least 1");
  Dims shape = op.Type("X").shape;
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, ResolveAxisAttr(op, std::ssize(shape) + 1));
  shape.insert(shape.begin() + axis, depth);
  op.AddOutput({DTypeOfAttr(op, "dtype"), std::move(shape)});
  return absl::OkStatus();
}

absl::Status InferReverseSequence(OpContext& op) {
  const SymbolicType x = op.Type("X");
  if (x.rank() < 2) return InvalidArgument("input X must have at least 2 dimensions");
  ABSL_RETURN_IF_ERROR(ExpectIndices(op, "Lengths"));
  ABSL_RETURN_IF_ERROR(
      ExpectShape(op, "Lengths", {x.shape[op.attrs().Bool("time_major") ? 1 : 0]}));
  op.AddOutput(x.WithShape(x.shape));
  return absl::OkStatus();
}

ValueRange RowIndices(const Problem& problem, const Shape& /*index*/) {
  const RowGather gather = RowGatherOf(problem);
  return {gather.lowest, ValueRange::Below(gather.rows).high};
}

ValueRange HotPositions(const Problem& problem, const Shape& /*input*/) {
  return ValueRange::Below(problem.attrs.Int("depth"));
}

ValueRange SequenceLengths(const Problem& problem, const Shape& /*lengths*/) {
  return {0, problem.input().shape[problem.attrs.Bool("time_major") ? 0 : 1]};
}

OpSchema Embedding(std::string name, std::string doc, std::string ids) {
  OpSchema schema(std::move(name));
  schema.Doc(std::move(doc))
      .Input("W", "The table: [rows, width].")
      .Input("Ids", std::move(ids))
      .Output("Out", "A row of W for each id.")
      .Attr(IntAttr("padding_idx", "The id that gives zeros, or -1.").Default(-1).AtLeast(-1));
  // These steer training on parameter servers.
  for (const char* flag : {"is_sparse", "is_distributed", "remote_prefetch", "grad_inplace"}) {
    schema.Attr(BoolAttr(flag, "Unused.").Default(false));
  }
  for (const char* number : {"trainer_id", "slot"}) {
    schema.Attr(IntAttr(number, "Unused.").Default(0));
  }
  for (const char* text : {"entry", "entry_config", "table_class"}) {
    schema.Attr(StringAttr(text, "Unused.").Default(""));
  }
  for (const char* list : {"epmap", "table_names", "height_sections"}) {
    schema.Attr(IntsAttr(list, "Empty: tables cannot be remote.").Default(Ints()).Length({0}));
  }
  return schema;
}

}  // namespace

absl::Status RegisterIndexingOps(OpRegistry& registry) {
  constexpr const char* kList = "Of shape [], [n] or [n,1]. Negative indices count from the end.";
  return registry.AddAll({
      OpSchema("take")
          .Doc("Picks entries along an axis, as ONNX's Gather. Paddle has no such op.")
          .Input("X", "Any tensor.")
          .Input("Index", "Of any shape. Negative indices count from the end.")
          .Output("Out", "Of X's shape, with Index's dimensions in place of the axis.")
          .Attr(IntAttr("axis", "The axis to pick along.").Default(0))
          .Properties(kMovesData | kReadsSubset | kHalfSafe)
          .TestIntegers({"Index"}, RowIndices)
          .Infer(InferTake),
      OpSchema("gather")
          .Doc("Picks a list of entries along an axis.")
          .Input("X", "Any tensor.")
          .Input("Index", kList)
          .Input("Axis", "Replaces `axis`.", kOptional | kPlanTime)
          .Output("Out", "The entries. A 0-D Index removes the axis.")
          .Attr(IntAttr("axis", "The axis to pick along.").Default(0))
          .Attr(BoolAttr("overwrite", "Unused.").Default(true))
          .Infer(InferGather),
      OpSchema("index_select")
          .Doc("Picks a list of entries along an axis.")
          .Input("X", "Any tensor.")
          .Input("Index", kList)
          .Output("Out", "The entries.")
          .Attr(IntAttr("dim", "The axis to pick along.").Default(0))
          .Infer(InferIndexSelect),
      Embedding("lookup_table_v2", "Looks embeddings up.", "Ids in [0, rows), of any shape.")
          .Properties(kMovesData | kReadsSubset)
          .TestIntegers({"Ids"}, RowIndices)
          .Infer(InferEmbedding),
      Embedding("lookup_table", "The older form of lookup_table_v2.",
                "Ids in [0, rows), with a last dimension of 1, which Out does not keep.")
          .Infer(InferColumnEmbedding),
      OpSchema("gather_nd")
          .Doc("Picks blocks by tuples of indices into the leading dimensions.")
          .Input("X", "Any tensor.")
          .Input("Index", "Its last dimension holds the tuples. Negative ones count from the end.")
          .Output("Out", "Index's other dimensions, then those of X that no tuple indexes.")
          .Attr(IntAttr("batch_dims",
                        "Leading dimensions that X and Index share. Paddle has no such attribute.")
                    .Default(0)
                    .AtLeast(0))
          .Properties(kMovesData | kReadsSubset)
          .TestIntegers({"Index"}, IndexTuples)
          .Infer(InferGatherNd),
      OpSchema("take_along_axis")
          .Doc("Picks one element for each index, by replacing its position along an axis.")
          .Input("Input", "Any tensor.")
          .Input("Index", "Of Input's rank. Negative indices count from the end.")
          .Output("Result", "Of Index's shape.")
          .Attr(IntAttr("Axis", "The axis that the indices run along."))
          .Properties(kMovesData | kReadsSubset)
          .TestIntegers({"Index"}, IndicesAlongAxis)
          .Infer(InferTakeAlongAxis),
      OpSchema("index_sample")
          .Doc("Picks elements from each row of a matrix.")
          .Input("X", "[rows, columns].")
          .Input("Index", "[rows, n]: the columns to pick.")
          .Output("Out", "[rows, n].")
          .Infer(InferIndexSample),
      OpSchema("one_hot_v2")
          .Doc("Turns each index into a vector that is 1 there and 0 elsewhere.")
          .Input("X", "The indices.")
          .Input("depth_tensor", "Replaces `depth`.", kOptional | kPlanTime)
          .Output("Out", "Of X's shape, with a dimension of `depth` inserted.")
          .Attr(IntAttr("depth", "The length of the vectors.").Default(-1))
          .Attr(DTypeAttr("dtype", "The dtype of Out.").Default(PaddleNumber(DType::kFloat32)))
          .Attr(BoolAttr("allow_out_of_range", "An index outside the vector gives zeros.")
                    .Default(false))
          .Attr(IntAttr("axis", "Where the vectors lie. Paddle has no such attribute.").Default(-1))
          .Attr(BoolAttr("allow_negative",
                         "Negative indices count from the end. Paddle has no such attribute.")
                    .Default(false))
          .TestIntegers({"X", kEpilogueSlot}, HotPositions)
          .Infer(InferOneHot),
      OpSchema("reverse_sequence")
          .Doc("Reverses the first steps of each sequence of a batch. Paddle has no such op.")
          .Input("X", "[batch, time, ...].")
          .Input("Lengths", "[batch]: how many steps to reverse.")
          .Output("Out", "Of X's shape.")
          .Attr(BoolAttr("time_major", "X is [time, batch, ...].").Default(false))
          .Properties(kMovesData)
          .TestIntegers({"Lengths"}, SequenceLengths)
          .Infer(InferReverseSequence),
  });
}

}  // namespace opserve
