#include "core/formats/onnx/node_state.h"

#include "absl/container/flat_hash_map.h"

namespace opserve::onnx_import {
namespace {

absl::Status CheckComplete(const NodeState& node) {
  for (const std::string& name : node.unread_attrs) {
    const Attribute* given = node.attrs.Find(name);
    const Attribute* default_value = node.defaults.Find(name);
    if (given == nullptr || default_value == nullptr || *given != *default_value) {
      return Unimplemented("attribute ", Quote(name));
    }
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!node.inputs[i].empty() && !node.read_inputs.contains(i)) return Unimplemented("input ", i);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.outputs[i].empty() && !node.results.contains(i)) return Unimplemented("output ", i);
  }
  return absl::OkStatus();
}

// Gives the results the names that the model uses. A variable that the converter created is
// renamed, and any other is copied.
void NameOutputs(NodeState& node) {
  absl::flat_hash_map<Var, Var> names;
  for (const auto& [name, tensor] : node.constants) names[name] = name;
  for (const OpSpec& op : node.emitted) {
    for (const auto& [slot, vars] : op.outputs) {
      for (const Var& var : vars) names[var] = var;
    }
  }
  for (const auto& [index, result] : node.results) {
    const Var& output = node.outputs[index];
    if (const auto made = names.find(result); made != names.end() && made->second == result) {
      made->second = output;
    } else {
      node.emitted.push_back(
          {.type = "assign", .inputs = {{"X", {result}}}, .outputs = {{"Out", {output}}}});
    }
  }
  for (auto& [name, tensor] : node.constants) name = names.at(name);
  for (OpSpec& op : node.emitted) {
    for (OpSpec::Slots* slots : {&op.inputs, &op.outputs, &op.tensor_attrs}) {
      for (auto& [slot, vars] : *slots) {
        for (Var& var : vars) {
          if (const auto found = names.find(var); found != names.end()) var = found->second;
        }
      }
    }
  }
}

}  // namespace

absl::Status NodeState::Convert(const Converter& converter) {
  OnnxNode node(*this);
  const absl::Status converted = converter(node);
  // An error recorded by OnnxNode comes first, since its placeholder may have caused the
  // converter's own.
  ABSL_RETURN_IF_ERROR(status);
  ABSL_RETURN_IF_ERROR(converted);
  if (expand) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckComplete(*this));
  NameOutputs(*this);
  return absl::OkStatus();
}

}  // namespace opserve::onnx_import
