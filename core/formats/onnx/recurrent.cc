#include "core/formats/onnx/recurrent.h"

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

namespace opserve::onnx_import {
namespace {

// Whether every direction has the activations `wanted`.
bool EachDirectionHas(const Strings& activations, const Strings& wanted) {
  for (size_t i = 0; i < activations.size(); ++i) {
    if (!absl::EqualsIgnoreCase(activations[i], wanted[i % wanted.size()])) return false;
  }
  return activations.size() % wanted.size() == 0;
}

absl::StatusOr<std::string> ModeOf(OnnxNode& node) {
  const Strings activations = node.StringList("activations", {});
  const std::string& type = node.type();
  if (type == "LSTM" && EachDirectionHas(activations, {"Sigmoid", "Tanh", "Tanh"})) return type;
  if (type == "GRU" && EachDirectionHas(activations, {"Sigmoid", "Tanh"})) return type;
  if (type == "RNN" && EachDirectionHas(activations, {"Tanh"})) return "RNN_TANH";
  if (type == "RNN" && EachDirectionHas(activations, {"Relu"})) return "RNN_RELU";
  return Unimplemented("activations ", Quote(absl::StrJoin(activations, ", ")));
}

// The attributes clip and input_forget are left unread, which refuses them.
absl::Status ConvertRecurrent(OnnxNode& node) {
  ABSL_ASSIGN_OR_RETURN(const std::string mode, ModeOf(node));
  // None of the activations above has parameters.
  node.Ignore({"activation_alpha", "activation_beta"});
  Vars inputs = {node.Input(0), node.Input(1), node.Input(2)};
  for (const size_t index : {3, 5, 6, 7, 4}) inputs.push_back(node.OptionalInput(index));
  Vars outputs = node.EmitAll("recurrent_layer", inputs,
                              {{"mode", mode},
                               {"direction", node.String("direction")},
                               {"hidden_size", node.Int("hidden_size", 0)},
                               {"batch_first", node.Bool("layout", false)},
                               {"linear_before_reset", node.Bool("linear_before_reset", false)}});
  outputs.resize(mode == "LSTM" ? 3 : 2);
  return node.ReturnAll(outputs);
}

}  // namespace

void RegisterRecurrentConverters(ConverterTable& table) {
  for (const char* type : {"GRU", "LSTM", "RNN"}) table[type] = ConvertRecurrent;
}

}  // namespace opserve::onnx_import
