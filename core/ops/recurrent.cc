// Recurrent layers. Each becomes one matrix product over all time steps, and then a recurrence.

#include "core/ops/recurrent.h"

#include <string>
#include <vector>

#include "core/ops/ops.h"
#include "core/ops/rule_helpers.h"
#include "core/ops/work.h"

namespace opserve {
namespace {

int64_t GateCount(const Attributes& attrs) {
  const std::string& mode = attrs.String("mode");
  if (mode == "LSTM") return 4;
  return mode == "GRU" ? 3 : 1;
}

int64_t DirectionCount(const Attributes& attrs) {
  return attrs.String("direction") == "bidirectional" ? 2 : 1;
}

absl::Status InferRecurrence(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Gates"));
  ABSL_RETURN_IF_ERROR(
      ExpectSameDType(op, {"Gates", "Weight", "Bias", "InitH", "InitC", "Peepholes"}));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Gates", 4));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Weight", 3));
  const SymbolicType gates = op.Type("Gates");
  const Dim steps = gates.shape[0];
  const Dim batch = gates.shape[1];
  const int64_t directions = DirectionCount(op.attrs());
  const Dim hidden = op.Type("Weight").shape[2];
  const Dim width = GateCount(op.attrs()) * hidden;
  const Dims state = {directions, batch, hidden};
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Weight", {directions, width, hidden}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Gates", {steps, batch, directions, width}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Bias", {directions, width}));
  for (const char* slot : {"InitH", "InitC"}) ABSL_RETURN_IF_ERROR(ExpectShape(op, slot, state));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "Peepholes", {directions, 3 * hidden}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "SequenceLength", {batch}));
  if (op.Has("SequenceLength")) {
    if (const DType dtype = op.Type("SequenceLength").dtype; IsFloat(dtype)) {
      return InvalidArgument("input SequenceLength must hold integers, not ", Name(dtype));
    }
    op.SetInput("SequenceLength", Cast(op, op.Input("SequenceLength"), DType::kInt64));
  }
  ABSL_RETURN_IF_ERROR(CheckWork({hidden}, gates.shape));
  op.AddOutput(gates.WithShape({steps, batch, directions, hidden}));
  op.AddOutput(gates.WithShape(state));
  op.AddOutput(gates.WithShape(state));
  return absl::OkStatus();
}

// Computes the input's term of every gate at every step. `weight` has one row per direction and
// gate.
ValueId Project(OpContext& op, ValueId x, ValueId weight, ValueId bias, int64_t directions,
                Dim width) {
  const Dims shape = op.Type(x).shape;
  if (!op.status().ok()) return kNoValue;
  const ValueId rows = op.Reshape(weight, {directions * width, shape[2]});
  const ValueId product = op.Emit("matmul_v2", {x, rows}, {{"trans_y", true}});
  const ValueId sum = op.Emit("elementwise_add", {product, op.Reshape(bias, {directions * width})});
  return op.Reshape(sum, {shape[0], shape[1], directions, width});
}

absl::Status CheckRnn(OpContext& op, int64_t directions) {
  const Attributes& attrs = op.attrs();
  const int64_t layers = attrs.Int("num_layers");
  if (!attrs.Bool("is_test") && attrs.Float("dropout_prob") != 0 && layers > 1) {
    return Unimplemented("attribute 'is_test' is false and 'dropout_prob' is ",
                         attrs.Float("dropout_prob"), ", but only inference is supported");
  }
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "Input"));
  ABSL_RETURN_IF_ERROR(ExpectRank(op, "Input", 3));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"Input", "PreState", "WeightList"}));
  const Dims input = op.Type("Input").shape;
  const int64_t hidden = attrs.Int("hidden_size");
  const int64_t width = GateCount(attrs) * hidden;
  const size_t states = attrs.String("mode") == "LSTM" ? 2 : 1;
  if (op.Inputs("PreState").size() != states || op.OutputCount("State") > states) {
    return InvalidArgument("mode ", attrs.String("mode"), " has ", states,
                           " states, but slots PreState and State have ",
                           op.Inputs("PreState").size(), " and ", op.OutputCount("State"));
  }
  const auto expect = [&](std::string_view slot, int64_t index, const Dims& wanted) {
    const Dims shape = op.Type(op.Inputs(slot)[index]).shape;
    if (shape == wanted) return absl::OkStatus();
    return InvalidArgument("input ", slot, "[", index, "] must have shape ", ToString(wanted),
                           ", not ", ToString(shape));
  };
  const int64_t cells = layers * directions;
  for (size_t i = 0; i < states; ++i) {
    ABSL_RETURN_IF_ERROR(expect("PreState", i, {cells, input[1], hidden}));
  }
  if (std::ssize(op.Inputs("WeightList")) != 4 * cells) {
    return InvalidArgument("input WeightList must have ", 4 * cells,
                           " tensors, 4 per layer and direction, not ",
                           op.Inputs("WeightList").size());
  }
  for (int64_t i = 0; i < 2 * cells; ++i) {
    const Dim features = i < 2 * directions ? input[2] : directions * hidden;
    ABSL_RETURN_IF_ERROR(expect("WeightList", i, {width, i % 2 == 0 ? features : hidden}));
    ABSL_RETURN_IF_ERROR(expect("WeightList", 2 * cells + i, {width}));
  }
  return absl::OkStatus();
}

absl::Status InferRnn(OpContext& op) {
  const int64_t directions = op.attrs().Bool("is_bidirec") ? 2 : 1;
  ABSL_RETURN_IF_ERROR(CheckRnn(op, directions));
  const int64_t layers = op.attrs().Int("num_layers");
  const int64_t hidden = op.attrs().Int("hidden_size");
  const int64_t width = GateCount(op.attrs()) * hidden;
  const Dims input = op.Type("Input").shape;
  const Attributes cell = {{"mode", op.attrs().String("mode")},
                           {"direction", directions == 2 ? "bidirectional" : "forward"}};
  // Joins a layer's directions, which lie two apart in the list.
  const auto joined = [&](int64_t first) {
    const std::vector<ValueId>& list = op.Inputs("WeightList");
    if (directions == 1) return list[first];
    return op.Emit("concat", {list[first], list[first + 2]});
  };
  const auto initial = [&](size_t state, int64_t layer) {
    if (state >= op.Inputs("PreState").size()) return kNoValue;
    return op.Emit("slice", {op.Inputs("PreState")[state]},
                   {{"axes", Ints{0}},
                    {"starts", Ints{layer * directions}},
                    {"ends", Ints{(layer + 1) * directions}}});
  };
  ValueId x = op.Input("Input");
  std::vector<std::vector<ValueId>> finals(op.OutputCount("State"));
  for (int64_t layer = 0; layer < layers; ++layer) {
    const int64_t weights = 2 * layer * directions;
    const int64_t biases = 2 * layers * directions + weights;
    const std::vector<ValueId> results =
        op.EmitAll("recurrence",
                   {Project(op, x, joined(weights), joined(biases), directions, width),
                    op.Reshape(joined(weights + 1), {directions, width, hidden}),
                    op.Reshape(joined(biases + 1), {directions, width}), initial(0, layer),
                    initial(1, layer), kNoValue, op.Input("SequenceLength")},
                   cell);
    x = op.Reshape(results[0], {input[0], input[1], directions * hidden});
    for (size_t i = 0; i < finals.size(); ++i) finals[i].push_back(results[1 + i]);
  }
  op.Replace(x);
  for (const std::vector<ValueId>& state : finals) op.Replace(op.Emit("concat", state));
  return absl::OkStatus();
}

absl::Status InferRecurrentLayer(OpContext& op) {
  ABSL_RETURN_IF_ERROR(ExpectFloat(op, "X"));
  ABSL_RETURN_IF_ERROR(ExpectSameDType(op, {"X", "W", "R", "B"}));
  for (const char* slot : {"X", "R"}) ABSL_RETURN_IF_ERROR(ExpectRank(op, slot, 3));
  const Attributes& attrs = op.attrs();
  const SymbolicType x = op.Type("X");
  const int64_t directions = DirectionCount(attrs);
  const Dim hidden =
      attrs.Int("hidden_size") > 0 ? attrs.Int("hidden_size") : op.Type("R").shape[2];
  const Dim width = GateCount(attrs) * hidden;
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "R", {directions, width, hidden}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "W", {directions, width, x.shape[2]}));
  ABSL_RETURN_IF_ERROR(ExpectShape(op, "B", {directions, 2 * width}));
  const bool batch_first = attrs.Bool("batch_first");
  const auto transpose = [&](ValueId value, const Ints& order) {
    return op.Emit("transpose2", {value}, {{"axis", order}});
  };
  const auto swap_batch = [&](ValueId value) {
    return batch_first && value != kNoValue ? transpose(value, {1, 0, 2}) : value;
  };
  const ValueId both =
      op.Has("B") ? op.Input("B") : op.Constant(x.WithShape({directions, 2 * width}), {0});
  const std::vector<ValueId> biases =
      op.EmitAll("split", {both}, {{"axis", int64_t{1}}, {"num", int64_t{2}}}, 2);
  const std::vector<ValueId> results = op.EmitAll(
      "recurrence",
      {Project(op, swap_batch(op.Input("X")), op.Input("W"), biases[0], directions, width),
       op.Input("R"), biases[1], swap_batch(op.Input("InitH")), swap_batch(op.Input("InitC")),
       op.Input("Peepholes"), op.Input("SequenceLength")},
      {{"mode", attrs.String("mode")},
       {"direction", attrs.String("direction")},
       {"linear_before_reset", attrs.Bool("linear_before_reset")},
       {"convention", "onnx"}});
  op.Replace(transpose(results[0], batch_first ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3}));
  op.Replace(swap_batch(results[1]));
  op.Replace(swap_batch(results[2]));
  return absl::OkStatus();
}

ValueRange SequenceLengths(const Problem& problem, const Shape& /*lengths*/) {
  return {0, problem.input().shape[0]};
}

constexpr int64_t kMaxSize = 1 << 24;
constexpr const char* kLengthsDoc = "Each sequence's steps. Past them Out is 0 and states stay.";

AttrSpec ModeAttr() {
  return StringAttr("mode", "The cell.")
      .Default("RNN_TANH")
      .OneOf({"LSTM", "GRU", "RNN_TANH", "RNN_RELU"});
}

// Declares the slots and attributes that come after the input and the weights.
OpSchema WithStates(OpSchema schema, const char* out_doc) {
  return schema.Input("InitH", "[directions, batch, hidden]; zeros if absent.", kOptional)
      .Input("InitC", "An LSTM's first cell state, likewise.", kOptional)
      .Input("Peepholes", "[directions, 3 * hidden]: an LSTM's input, output and forget gates.",
             kOptional)
      .Input("SequenceLength", kLengthsDoc, kOptional)
      .Output("Out", out_doc)
      .Output("LastH", "The last hidden state.", kOptional)
      .Output("LastC", "An LSTM's last cell state.", kOptional)
      .Attr(ModeAttr())
      .Attr(StringAttr("direction", "The order of the steps.")
                .Default("forward")
                .OneOf({"forward", "reverse", "bidirectional"}))
      .Attr(BoolAttr("linear_before_reset", "A GRU resets the weighted state, not the state.")
                .Default(true))
      .Heavy();
}

}  // namespace

RecurrenceParams::RecurrenceParams(const Problem& problem)
    : steps(problem.output().shape[0]),
      batch(problem.output().shape[1]),
      directions(problem.output().shape[2]),
      hidden(problem.output().shape[3]),
      width(problem.input().shape[3]),
      reverse(problem.attrs.String("direction") == "reverse"),
      linear_before_reset(problem.attrs.Bool("linear_before_reset")),
      onnx(problem.attrs.String("convention") == "onnx"),
      forget_gate((onnx ? 2 : 1) * hidden),
      output_gate((onnx ? 1 : 3) * hidden),
      reset_gate(onnx ? hidden : 0),
      update_gate(onnx ? 0 : hidden),
      new_gate(2 * hidden),
      initial_hidden(problem.Find("InitH")),
      initial_cell(problem.Find("InitC")),
      peepholes(problem.Find("Peepholes")),
      lengths(problem.Find("SequenceLength")) {
  const std::string& mode = problem.attrs.String("mode");
  if (mode == "LSTM") cell = Cell::kLstm;
  if (mode == "GRU") cell = Cell::kGru;
  if (mode == "RNN_RELU") cell = Cell::kRelu;
  if (cell == Cell::kLstm && onnx) new_gate = 3 * hidden;
}

absl::Status RecurrenceParams::CheckLengths(const int64_t* values) const {
  for (int64_t i = 0; values != nullptr && i < batch; ++i) {
    if (values[i] < 0 || values[i] > steps) {
      return OutOfRange("input SequenceLength holds ", values[i], ", outside [0, ", steps, "]");
    }
  }
  return absl::OkStatus();
}

absl::Status RegisterRecurrentOps(OpRegistry& registry) {
  return registry.AddAll({
      OpSchema("rnn")
          .Doc("A stack of recurrent layers.")
          .Input("Input", "[steps, batch, features].")
          .Input("PreState", "[layers * directions, batch, hidden]; an LSTM has two.", kDuplicable)
          .Input("WeightList",
                 "The input's and the state's weights for each layer and direction, then their "
                 "biases in the same order.",
                 kDuplicable)
          .Input("SequenceLength", kLengthsDoc, kOptional)
          .Output("Out", "[steps, batch, directions * hidden], from the last layer.")
          .Output("DropoutState", "Not computed.", kIntermediate)
          .Output("State", "The last states, shaped as PreState.", kDuplicable | kOptional)
          .Output("Reserve", "Not computed.", kIntermediate)
          .Attr(ModeAttr())
          .Attr(IntAttr("hidden_size", "The size of a state.")
                    .Default(100)
                    .AtLeast(1)
                    .AtMost(kMaxSize))
          .Attr(IntAttr("num_layers", "The layers.").Default(1).AtLeast(1).AtMost(kMaxSize))
          .Attr(BoolAttr("is_bidirec", "Each layer also runs backwards.").Default(false))
          .Attr(IntAttr("input_size", "Unused.").Default(10))
          .Attr(FloatAttr("dropout_prob", "Unused in inference.").Default(0.0))
          .Attr(IntAttr("seed", "Unused.").Default(0))
          .Attr(BoolAttr("is_test", "Must be true if there is dropout.").Default(false))
          .Heavy()
          .Infer(InferRnn),
      WithStates(
          OpSchema("recurrent_layer")
              .Doc("One recurrent layer, with its gates in ONNX's order.")
              .Input("X", "[steps, batch, features].")
              .Input("W", "[directions, gates * hidden, features].")
              .Input("R", "[directions, gates * hidden, hidden].")
              .Input("B", "[directions, 2 * gates * hidden]: W's biases, then R's.", kOptional),
          "[steps, directions, batch, hidden].")
          .Attr(IntAttr("hidden_size", "The size of a state; 0 takes it from R.")
                    .Default(0)
                    .AtLeast(0)
                    .AtMost(kMaxSize))
          .Attr(BoolAttr("batch_first", "The batch comes first in X, Out and the states.")
                    .Default(false))
          .Infer(InferRecurrentLayer),
      WithStates(
          OpSchema("recurrence")
              .Doc("The part of a recurrent layer that has to run step by step.")
              .Input("Gates", "[steps, batch, directions, gates * hidden]: the input's share.")
              .Input("Weight", "[directions, gates * hidden, hidden], for the state.")
              .Input("Bias", "[directions, gates * hidden], for the state."),
          "[steps, batch, directions, hidden].")
          .Attr(StringAttr("convention",
                           "Gates are in the order ifco or rzc for Paddle. For ONNX they are iofc "
                           "or zrc, and an empty sequence ends in zeros.")
                    .Default("paddle")
                    .OneOf({"paddle", "onnx"}))
          .TestFloats({"Gates", "Weight", "Bias", "InitH", "InitC", "Peepholes"}, ScaledByLastAxis)
          .TestIntegers({"SequenceLength"}, SequenceLengths)
          .Infer(InferRecurrence),
  });
}

}  // namespace opserve
