// If, Loop and Scan, as the ops `if` and `loop`.

#include <algorithm>
#include <memory>
#include <utility>

#include "core/formats/onnx/graph_importer.h"

namespace opserve::onnx_import {
namespace {

struct Body {
  std::shared_ptr<const Graph> graph;
  Vars captured;
};

// Converts one If, Loop or Scan node.
class ControlFlow {
 public:
  ControlFlow(const onnx::NodeProto& proto, GraphImporter& importer, const NodeContext& context,
              NodeState& state)
      : proto_(proto), importer_(importer), context_(context), state_(state), node_(state) {}

  absl::Status If() {
    const onnx::GraphProto& then_graph = GraphAttr("then_branch");
    const onnx::GraphProto& else_graph = GraphAttr("else_branch");
    ABSL_ASSIGN_OR_RETURN(const Body then_body, PlainBody(then_graph, 0, node_.output_count()));
    ABSL_ASSIGN_OR_RETURN(const Body else_body, PlainBody(else_graph, 0, node_.output_count()));
    const Vars results =
        node_.EmitNamed("if",
                        {{"Cond", {node_.Input(0)}},
                         {"ThenInputs", then_body.captured},
                         {"ElseInputs", else_body.captured}},
                        std::vector<std::string_view>(node_.output_count(), "Out"));
    state_.emitted.back().bodies = {then_body.graph, else_body.graph};
    for (size_t i = 0; i < results.size(); ++i) Return(i, results[i], then_graph, i);
    return absl::OkStatus();
  }

  absl::Status Loop() {
    const onnx::GraphProto& graph = GraphAttr("body");
    Vars state;
    for (size_t i = 2; i < node_.input_count(); ++i) state.push_back(node_.Input(i));
    if (node_.output_count() < state.size()) return InvalidArgument("it has too few outputs");
    ABSL_ASSIGN_OR_RETURN(const Body body,
                          PlainBody(graph, 2 + state.size(), 1 + node_.output_count()));
    // As in ONNX Runtime, the body's condition ends the loop even if the node gives no first one.
    const Var condition = node_.HasInput(1) ? node_.Input(1) : node_.Scalar(1, DType::kBool);
    const Vars results = EmitLoop(node_.OptionalInput(0), condition, state, body, graph, 1);
    for (size_t i = 0; i < results.size(); ++i) Return(i, results[i], graph, 1 + i);
    return absl::OkStatus();
  }

  absl::Status Scan() {
    if (node_.opset() < 9) return Unimplemented("its form of opset 8, with a batch axis");
    const onnx::GraphProto& graph = GraphAttr("body");
    const Vars inputs = node_.Inputs();
    const int64_t scanned = node_.Int("num_scan_inputs");
    if (scanned < 1 || scanned > std::ssize(inputs) ||
        inputs.size() - scanned > node_.output_count()) {
      return OutOfRange("attribute 'num_scan_inputs' is ", scanned, ", with ", inputs.size(),
                        " inputs and ", node_.output_count(), " outputs");
    }
    const Vars state(inputs.begin(), inputs.end() - scanned);
    const size_t stacks = node_.output_count() - state.size();
    ABSL_ASSIGN_OR_RETURN(const Ints axes_in, PerScan("scan_input_axes", scanned));
    ABSL_ASSIGN_OR_RETURN(const Ints backwards_in, PerScan("scan_input_directions", scanned));
    ABSL_ASSIGN_OR_RETURN(const Ints axes_out, PerScan("scan_output_axes", stacks));
    ABSL_ASSIGN_OR_RETURN(const Ints backwards_out, PerScan("scan_output_directions", stacks));
    Vars sequences;
    for (int64_t i = 0; i < scanned; ++i) {
      const Var moved = node_.Emit("move_axis", {inputs[state.size() + i]}, {{"from", axes_in[i]}});
      sequences.push_back(Reversed(moved, backwards_in[i]));
    }
    ABSL_ASSIGN_OR_RETURN(const Body body, ScanBody(graph, state.size(), sequences));
    Vars results = EmitLoop(node_.Emit("common_length", sequences), {}, state, body, graph, 0);
    for (size_t i = 0; i < stacks; ++i) {
      Var& stack = results[state.size() + i];
      stack = node_.Emit("move_axis", {Reversed(stack, backwards_out[i])}, {{"to", axes_out[i]}});
    }
    for (size_t i = 0; i < results.size(); ++i) Return(i, results[i], graph, i);
    return absl::OkStatus();
  }

 private:
  const onnx::GraphProto& GraphAttr(std::string_view name) {
    node_.Ignore({name});
    for (const onnx::AttributeProto& attr : proto_.attribute()) {
      if (attr.name() == name) return attr.g();
    }
    return onnx::GraphProto::default_instance();
  }

  absl::StatusOr<Ints> PerScan(std::string_view name, size_t count) {
    Ints values = node_.IntList(name, Ints(count));
    if (values.size() == count) return values;
    return InvalidArgument("attribute ", Quote(name), " must have ", count, " values, not ",
                           values.size());
  }

  Var Reversed(const Var& var, int64_t direction) {
    return direction == 0 ? var : node_.Emit("flip", {var}, {{"axis", Ints{0}}});
  }

  // Sets an output, whose dtype is that of one of the body's.
  void Return(size_t index, const Var& var, const onnx::GraphProto& graph, size_t source) {
    node_.SetOutput(index, var);
    if (!node_.HasOutput(index)) return;
    const onnx::TypeProto& type = graph.output(static_cast<int>(source)).type();
    context_.scope.Declare(state_.outputs[index], {type.tensor_type().elem_type()});
  }

  // The body's first `skipped` outputs have no counterpart among the node's outputs.
  Vars EmitLoop(const Var& count, const Var& condition, const Vars& state, const Body& body,
                const onnx::GraphProto& graph, size_t skipped) {
    std::vector<std::string_view> slots(state.size(), "Final");
    slots.resize(node_.output_count(), "Stacked");
    Vars results = node_.EmitNamed(
        "loop",
        {{"Count", {count}}, {"Cond", {condition}}, {"State", state}, {"Captured", body.captured}},
        slots);
    state_.emitted.back().bodies = {body.graph};
    for (size_t i = state.size(); i < results.size(); ++i) {
      const auto& item = graph.output(static_cast<int>(skipped + i)).type().tensor_type();
      const std::optional<DType> dtype = DTypeFromOnnx(item.elem_type());
      if (!dtype) continue;
      Shape shape = ToShape(item.shape());
      std::ranges::replace(shape, -1, 0);
      results[i] = node_.Emit("type_empty_stack", {results[i]},
                              {{"dtype", PaddleNumber(*dtype)}, {"item_shape", shape}});
    }
    return results;
  }

  static absl::Status CheckArity(const onnx::GraphProto& graph, size_t inputs, size_t outputs) {
    if (std::cmp_equal(graph.input_size(), inputs) &&
        std::cmp_equal(graph.output_size(), outputs)) {
      return absl::OkStatus();
    }
    return InvalidArgument("its body must have ", inputs, " inputs and ", outputs, " outputs, not ",
                           graph.input_size(), " and ", graph.output_size());
  }

  // Imports `graph` into `scope`, which already has `declared` inputs. The body returns `outputs`,
  // and then the graph's own outputs.
  absl::StatusOr<Body> FinishBody(const onnx::GraphProto& graph, Scope& scope, size_t declared,
                                  Vars outputs) {
    for (const onnx::ValueInfoProto& input : graph.input()) {
      importer_.DeclaredType(input);
      ABSL_RETURN_IF_ERROR(scope.Define(input.name()));
    }
    ABSL_RETURN_IF_ERROR(importer_.AddContents(
        graph, {scope, context_.opsets, context_.caller, context_.depth + 1}));
    for (const onnx::ValueInfoProto& output : graph.output()) outputs.push_back(output.name());
    ABSL_ASSIGN_OR_RETURN(Graph built, std::move(scope.builder()).FinishBody(outputs));
    Vars captured;
    for (size_t i = declared; i < built.inputs.size(); ++i) {
      captured.push_back(built.values[built.inputs[i]].name);
    }
    return Body{std::make_shared<const Graph>(std::move(built)), std::move(captured)};
  }

  absl::StatusOr<Body> PlainBody(const onnx::GraphProto& graph, size_t inputs, size_t outputs) {
    ABSL_RETURN_IF_ERROR(CheckArity(graph, inputs, outputs));
    Scope scope(&context_.scope);
    for (const onnx::ValueInfoProto& input : graph.input()) {
      ABSL_RETURN_IF_ERROR(scope.builder().AddInput(input.name(), std::nullopt));
    }
    return FinishBody(graph, scope, inputs, {});
  }

  // A loop's body that first takes this iteration's item from each of the sequences.
  absl::StatusOr<Body> ScanBody(const onnx::GraphProto& graph, size_t states,
                                const Vars& sequences) {
    ABSL_RETURN_IF_ERROR(CheckArity(graph, states + sequences.size(), node_.output_count()));
    Scope scope(&context_.scope);
    Vars names = {scope.NewName(), scope.NewName()};
    for (const onnx::ValueInfoProto& input : graph.input()) names.push_back(input.name());
    for (size_t i = 0; i < 2 + states; ++i) {
      ABSL_RETURN_IF_ERROR(scope.builder().AddInput(names[i], std::nullopt));
    }
    for (size_t i = 0; i < sequences.size(); ++i) {
      const OpSpec take{.type = "gather",
                        .inputs = {{"X", {sequences[i]}}, {"Index", {names[0]}}},
                        .outputs = {{"Out", {names[2 + states + i]}}}};
      ABSL_RETURN_IF_ERROR(scope.builder().AddOp(take, absl::StrCat("scan input ", i)));
    }
    return FinishBody(graph, scope, 2 + states, {names[1]});
  }

  const onnx::NodeProto& proto_;
  GraphImporter& importer_;
  const NodeContext& context_;
  NodeState& state_;
  OnnxNode node_;
};

}  // namespace

absl::Status ConvertControlFlow(const onnx::NodeProto& proto, GraphImporter& importer,
                                const NodeContext& context, NodeState& state) {
  ControlFlow flow(proto, importer, context, state);
  return state.Convert([&](const OnnxNode& node) {
    if (node.type() == "If") return flow.If();
    return node.type() == "Loop" ? flow.Loop() : flow.Scan();
  });
}

}  // namespace opserve::onnx_import
