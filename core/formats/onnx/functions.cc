#include "core/formats/onnx/functions.h"

#include <utility>

#include "absl/container/flat_hash_map.h"

namespace opserve::onnx_import {
namespace {

struct Substitution {
  void Apply(std::string& name) const {
    if (name.empty()) return;
    const auto found = variables.find(name);
    name = found != variables.end() ? found->second : prefix + name;
  }

  void Apply(onnx::NodeProto& node) const {
    for (std::string& name : *node.mutable_input()) Apply(name);
    for (std::string& name : *node.mutable_output()) Apply(name);
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> given;
    given.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attr : given) {
      if (attr.ref_attr_name().empty()) {
        if (attr.has_g()) Apply(*attr.mutable_g());
        *node.add_attribute() = std::move(attr);
      } else if (const auto found = attrs.find(attr.ref_attr_name()); found != attrs.end()) {
        (*node.add_attribute() = *found->second).set_name(attr.name());
      }
    }
  }

  void Apply(onnx::GraphProto& graph) const {
    for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
      for (onnx::ValueInfoProto& info : *list) Apply(*info.mutable_name());
    }
    for (auto& tensor : *graph.mutable_initializer()) Apply(*tensor.mutable_name());
    for (auto& tensor : *graph.mutable_sparse_initializer()) {
      Apply(*tensor.mutable_values()->mutable_name());
    }
    for (onnx::NodeProto& node : *graph.mutable_node()) Apply(node);
  }

  std::string prefix;
  absl::flat_hash_map<std::string, std::string> variables;
  absl::flat_hash_map<std::string, const onnx::AttributeProto*> attrs;
};

}  // namespace

onnx::GraphProto Instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                             const std::string& prefix) {
  Substitution substitution{.prefix = prefix};
  for (const auto& attr : function.attribute_proto()) substitution.attrs[attr.name()] = &attr;
  for (const auto& attr : call.attribute()) substitution.attrs[attr.name()] = &attr;
  for (int i = 0; i < function.input_size(); ++i) {
    substitution.variables[function.input(i)] = i < call.input_size() ? call.input(i) : "";
  }
  onnx::GraphProto graph;
  *graph.mutable_node() = function.node();
  substitution.Apply(graph);
  // Copies, because a result may also be a parameter or another result.
  for (int i = 0; i < function.output_size() && i < call.output_size(); ++i) {
    if (call.output(i).empty()) continue;
    onnx::NodeProto& copy = *graph.add_node();
    copy.set_op_type("Identity");
    copy.add_input(function.output(i));
    substitution.Apply(*copy.mutable_input(0));
    copy.add_output(call.output(i));
  }
  return graph;
}

}  // namespace opserve::onnx_import
