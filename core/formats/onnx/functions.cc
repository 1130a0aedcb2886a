#include "core/formats/onnx/functions.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/printable.h"
#include "onnx/defs/schema.h"

namespace opserve::onnx_import {
namespace {

// Replaces a function's parameters by the arguments of one call.
struct Substitution {
  bool Charge(size_t bytes) const { return (bytes_left -= bytes) >= 0; }

  void Apply(std::string& name) const {
    if (name.empty()) return;
    const auto found = variables.find(name);
    if (found == variables.end()) {
      name.insert(0, prefix);
    } else if (Charge(found->second.size())) {
      name = found->second;
    }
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
        if (bytes_left < 0 || !Charge(found->second->ByteSizeLong())) return;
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
  int64_t& bytes_left;
  absl::flat_hash_map<std::string, std::string> variables;
  absl::flat_hash_map<std::string, const onnx::AttributeProto*> attrs;
};

absl::StatusOr<onnx::FunctionProto> BuildForInputs(const onnx::NodeProto& node,
                                                   const onnx::OpSchema& schema, int version,
                                                   Scope& scope) {
  std::vector<onnx::TypeProto> types;
  for (const Var& input : node.input()) {
    ValueType type = scope.TypeOf(input);
    // libonnx needs this op's input shapes to build its function, and they must have rank 3.
    if (node.op_type() == "CausalConvWithState" && !type.shape) type.shape = Shape(3, -1);
    // Some of libonnx's builders do not check this themselves.
    if (types.emplace_back(ToTypeProto(type)).has_tensor_type() || input.empty()) continue;
    return Unimplemented("an input that is not known to be a tensor of some dtype");
  }
  try {
    onnx::FunctionProto function;
    const onnx::FunctionBodyBuildContextImpl context(node, types);
    if (schema.BuildContextDependentFunction(context, function, version)) return function;
  } catch (const std::exception& error) {
    return InvalidArgument("ONNX cannot expand it: ", Printable(error.what()));
  }
  return Unimplemented("ONNX cannot expand it with what the model says of its inputs");
}

}  // namespace

absl::StatusOr<onnx::FunctionProto> FunctionOf(const onnx::NodeProto& node,
                                               const onnx::OpSchema& schema, int opset,
                                               Scope& scope) {
  const bool fixed = schema.HasFunction();
  const std::vector<int> versions =
      fixed ? schema.function_opset_versions() : schema.context_dependent_function_opset_versions();
  if (versions.empty()) return Unimplemented("");
  // Each body is read under the opset that it was written for, which need not be the model's.
  const auto newer = std::ranges::upper_bound(versions, opset);
  const int version = newer == versions.begin() ? *newer : *std::prev(newer);
  onnx::FunctionProto function;
  if (fixed) {
    function = *schema.GetFunction(version);
  } else {
    ABSL_ASSIGN_OR_RETURN(function, BuildForInputs(node, schema, version, scope));
  }
  for (const auto& [name, attr] : schema.attributes()) {
    if (attr.default_value.type() == onnx::AttributeProto::UNDEFINED) continue;
    (*function.add_attribute_proto() = attr.default_value).set_name(name);
  }
  return function;
}

onnx::GraphProto Instantiate(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                             const std::string& prefix, int64_t& bytes_left) {
  Substitution substitution{.prefix = prefix, .bytes_left = bytes_left};
  for (const auto& attr : function.attribute_proto()) substitution.attrs[attr.name()] = &attr;
  for (const auto& attr : call.attribute()) substitution.attrs[attr.name()] = &attr;
  for (int i = 0; i < function.input_size(); ++i) {
    substitution.variables[function.input(i)] = i < call.input_size() ? call.input(i) : "";
  }
  onnx::GraphProto graph;
  *graph.mutable_node() = function.node();
  substitution.Apply(graph);
  // Each result goes through an Identity, because it may also be a parameter or another result.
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
