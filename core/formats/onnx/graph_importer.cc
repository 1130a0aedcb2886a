#include "core/formats/onnx/graph_importer.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "core/base/limits.h"
#include "core/base/printable.h"
#include "core/formats/onnx/functions.h"
#include "core/formats/onnx/node_order.h"
#include "onnx/defs/schema.h"

namespace opserve::onnx_import {
namespace {

using onnx::AttributeProto;

constexpr int kOldestOpset = 7;
// Functions that call each other can expand a small file without bound, so the bytes that inlining
// copies are limited.
constexpr size_t kBytesPerExpandedNode = 512;
constexpr size_t kMinExpandedNodes = 8192;
constexpr size_t kMaxExpandedNodes = size_t{1} << 40;

const ConverterTable& Converters() {
  static const ConverterTable table = [] {
    ConverterTable all;
    RegisterBasicConverters(all);
    RegisterMathConverters(all);
    RegisterIndexingConverters(all);
    RegisterLayerConverters(all);
    RegisterDetectionConverters(all);
    RegisterFusedConverters(all);
    RegisterFusedAttentionConverters(all);
    RegisterQLinearConverters(all);
    RegisterRandomConverters(all);
    return all;
  }();
  return table;
}

std::string Domain(const std::string& name) { return name == "ai.onnx" ? "" : name; }

std::string FullType(const onnx::NodeProto& node) {
  return Domain(node.domain()).empty() ? node.op_type() : node.domain() + "." + node.op_type();
}

void AddOpsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
               Opsets& opsets) {
  for (const auto& entry : imports) {
    opsets[Domain(entry.domain())] =
        static_cast<int>(std::clamp<int64_t>(entry.version(), 0, std::numeric_limits<int>::max()));
  }
}

// Returns null for an op that libonnx does not know. An opset older than kOldestOpset is accepted
// if the op has not changed since.
absl::StatusOr<const onnx::OpSchema*> FindSchema(const onnx::NodeProto& node, int opset) {
  const std::string domain = Domain(node.domain());
  const auto* registry = onnx::OpSchemaRegistry::Instance();
  const onnx::OpSchema* schema = registry->GetSchema(node.op_type(), opset, domain);
  if (domain.empty()) {
    const int newest =
        onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at(domain).second;
    if (opset > newest || (opset < kOldestOpset &&
                           schema != registry->GetSchema(node.op_type(), kOldestOpset, domain))) {
      return Unimplemented("opset ", opset, ", which is not among ", kOldestOpset, " to ", newest);
    }
  }
  try {
    // A deprecated op is still well defined.
    if (schema != nullptr && !schema->deprecated()) schema->Verify(node);
  } catch (const std::exception& error) {
    return InvalidArgument("it breaks ONNX's rules: ", Printable(error.what()));
  }
  return schema;
}

std::optional<Attribute> ToAttribute(const AttributeProto& attr) {
  switch (attr.type()) {
    case AttributeProto::INT:
      return attr.i();
    case AttributeProto::FLOAT:
      return double{attr.f()};
    case AttributeProto::STRING:
      return attr.s();
    case AttributeProto::INTS:
      return Ints(attr.ints().begin(), attr.ints().end());
    case AttributeProto::FLOATS:
      return Floats(attr.floats().begin(), attr.floats().end());
    case AttributeProto::STRINGS:
      return Strings(attr.strings().begin(), attr.strings().end());
    default:
      return std::nullopt;
  }
}

std::string Label(const onnx::NodeProto& node, int position, const std::string& caller) {
  if (!caller.empty()) return caller;
  const std::string type = absl::CHexEscape(FullType(node).substr(0, 64));
  return absl::StrCat("node ", node.name().empty() ? absl::StrCat(position) : Quote(node.name()),
                      " (", type, ")");
}

absl::Status DefineOutputs(const onnx::NodeProto& node, Scope& scope) {
  for (const Var& output : node.output()) {
    if (output.empty()) continue;
    ABSL_RETURN_IF_ERROR(scope.Define(output));
  }
  return absl::OkStatus();
}

}  // namespace

GraphImporter::GraphImporter(const onnx::ModelProto& model, const TensorReader& tensors,
                             const OpRegistry& ops, HostAllocator& allocator)
    : model_(model),
      tensors_(tensors),
      ops_(ops),
      allocator_(allocator),
      expansion_bytes_left_(kBytesPerExpandedNode *
                            std::clamp(GetLimits().ops, kMinExpandedNodes, kMaxExpandedNodes)) {
  for (const onnx::FunctionProto& function : model.functions()) {
    functions_[{Domain(function.domain()), function.name(), function.overload()}] = &function;
  }
}

absl::StatusOr<Graph> GraphImporter::Import(const Strings& fetch) {
  Scope scope(ops_);
  ABSL_RETURN_IF_ERROR(unsupported_.Finish(AddMainGraph(scope)));
  Strings outputs = fetch;
  if (outputs.empty()) {
    for (const auto& output : model_.graph().output()) outputs.push_back(output.name());
  }
  if (outputs.empty()) return InvalidArgument("the model has no outputs");
  return std::move(scope.builder()).Finish(outputs);
}

std::optional<TensorType> GraphImporter::DeclaredType(const onnx::ValueInfoProto& info) {
  const onnx::TypeProto& type = info.type();
  if (type.has_sequence_type()) unsupported_.Add("values of type sequence");
  if (type.has_optional_type()) unsupported_.Add("values of type optional");
  if (type.has_map_type()) unsupported_.Add("values of type map");
  if (type.has_sparse_tensor_type()) unsupported_.Add("values of type sparse tensor");
  const int number = type.tensor_type().elem_type();
  if (number == onnx::TensorProto::UNDEFINED) return std::nullopt;
  if (const std::optional<DType> dtype = DTypeFromOnnx(number)) {
    return TensorType{*dtype, ToInputShape(type.tensor_type().shape())};
  }
  unsupported_.Add("dtype " + OnnxDTypeName(number));
  return std::nullopt;
}

absl::Status GraphImporter::AddMainGraph(Scope& scope) {
  const onnx::GraphProto& graph = model_.graph();
  // An input that has an initializer is a constant, which a feed may replace as it may any other.
  absl::flat_hash_set<std::string_view> initialized;
  for (const auto& tensor : graph.initializer()) initialized.insert(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) initialized.insert(tensor.values().name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (initialized.contains(input.name())) continue;
    ABSL_RETURN_IF_ERROR(scope.DefineModelInput(input.name()));
    ABSL_RETURN_IF_ERROR(scope.builder().AddInput(input.name(), DeclaredType(input)));
  }
  Opsets opsets;
  AddOpsets(model_.opset_import(), opsets);
  return AddContents(graph, {.scope = scope, .opsets = opsets});
}

absl::Status GraphImporter::AddInitializer(const Var& name, absl::StatusOr<Tensor> tensor,
                                           Scope& scope) {
  ABSL_RETURN_IF_ERROR(scope.Define(name));
  if (tensor.ok()) return scope.builder().AddConstant(name, *std::move(tensor));
  if (!absl::IsUnimplemented(tensor.status())) {
    return WithContext(tensor.status(), "initializer " + Quote(name));
  }
  unsupported_.Add(std::string(tensor.status().message()));
  return absl::OkStatus();
}

absl::Status GraphImporter::AddContents(const onnx::GraphProto& graph, const NodeContext& context) {
  Scope& scope = context.scope;
  for (const auto* list : {&graph.value_info(), &graph.output(), &graph.input()}) {
    for (const onnx::ValueInfoProto& info : *list)
      scope.Declare(info.name(), ToValueType(info.type()));
  }
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    const bool four_bits = TensorReader::HasFourBits(tensor);
    if (four_bits) scope.MarkFourBits(tensor.name());
    ABSL_RETURN_IF_ERROR(AddInitializer(
        tensor.name(), four_bits ? tensors_.ReadFourBits(tensor) : tensors_.Read(tensor), scope));
  }
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer()) {
    ABSL_RETURN_IF_ERROR(AddInitializer(tensor.values().name(), tensors_.Read(tensor), scope));
  }
  ABSL_RETURN_IF_ERROR(AddNodes(graph, context));
  for (const onnx::ValueInfoProto& output : graph.output()) {
    DeclaredType(output);
    if (!scope.IsVisible(output.name())) {
      return InvalidArgument("nothing defines the output ", Quote(output.name()));
    }
  }
  return absl::OkStatus();
}

absl::Status GraphImporter::AddNodes(const onnx::GraphProto& graph, const NodeContext& context) {
  ABSL_RETURN_IF_ERROR(CheckNesting(context.depth));
  for (const int position : OrderOfNodes(graph)) {
    const onnx::NodeProto& node = graph.node(position);
    const std::string label = Label(node, position, context.caller);
    const absl::Status status = AddNode(node, label, context);
    if (status.ok()) continue;
    if (!absl::IsUnimplemented(status)) {
      return status.message().starts_with(label) ? status : WithContext(status, label);
    }
    std::string_view reason = status.message();
    if (reason.starts_with(label + ": ")) reason.remove_prefix(label.size() + 2);
    unsupported_.Add(
        absl::StrCat("op ", Quote(FullType(node)), reason.empty() ? "" : ": ", reason));
    for (const Var& output : node.output()) context.scope.Define(output).IgnoreError();
  }
  return absl::OkStatus();
}

absl::Status GraphImporter::AddNode(const onnx::NodeProto& node, const std::string& label,
                                    const NodeContext& context) {
  for (const Var& input : node.input()) {
    if (!input.empty() && !context.scope.IsVisible(input)) {
      return InvalidArgument("nothing before it defines its input ", Quote(input));
    }
    if (context.scope.HasFourBits(input) && FullType(node) != "DequantizeLinear") {
      return Unimplemented("dtype int4 or uint4");
    }
  }
  const std::string domain = Domain(node.domain());
  if (const auto local = functions_.find({domain, node.op_type(), node.overload()});
      local != functions_.end()) {
    return Expand(*local->second, node, label, context);
  }
  const auto opset = context.opsets.find(domain);
  if (opset == context.opsets.end()) {
    if (domain.empty()) return InvalidArgument("the model does not say which opset it uses");
    return Unimplemented("");
  }
  ABSL_ASSIGN_OR_RETURN(const onnx::OpSchema* schema, FindSchema(node, opset->second));
  return AddKnownNode(node, schema,
                      domain.empty() ? std::max(opset->second, kOldestOpset) : opset->second, label,
                      context);
}

absl::Status GraphImporter::AddKnownNode(const onnx::NodeProto& node, const onnx::OpSchema* schema,
                                         int opset, const std::string& label,
                                         const NodeContext& context) {
  Scope& scope = context.scope;
  NodeState state{.graph = scope,
                  .ops = ops_,
                  .allocator = allocator_,
                  .type = FullType(node),
                  .opset = opset,
                  .inputs = {node.input().begin(), node.input().end()},
                  .outputs = {node.output().begin(), node.output().end()}};
  const bool has_bodies =
      schema != nullptr && (state.type == "If" || state.type == "Loop" || state.type == "Scan");
  const auto converter = Converters().find(state.type);
  if (has_bodies || converter != Converters().end()) {
    ABSL_RETURN_IF_ERROR(ReadAttributes(node, state));
    if (schema != nullptr) {
      for (const auto& [name, attr] : schema->attributes()) {
        if (const auto value = ToAttribute(attr.default_value)) state.defaults.Set(name, *value);
      }
    }
    ABSL_RETURN_IF_ERROR(has_bodies ? ConvertControlFlow(node, *this, context, state)
                                    : state.Convert(converter->second));
  } else {
    state.expand = true;
  }
  if (state.expand) {
    if (schema == nullptr) return Unimplemented("");
    ABSL_ASSIGN_OR_RETURN(const onnx::FunctionProto function,
                          FunctionOf(node, *schema, opset, scope));
    return Expand(function, node, label, context);
  }
  for (auto& [name, tensor] : state.constants) {
    ABSL_RETURN_IF_ERROR(scope.builder().AddConstant(name, std::move(tensor)));
  }
  for (const OpSpec& op : state.emitted) ABSL_RETURN_IF_ERROR(scope.builder().AddOp(op, label));
  ABSL_RETURN_IF_ERROR(DefineOutputs(node, scope));
  if (schema != nullptr && !has_bodies) scope.InferOutputs(node, *schema);
  if (schema != nullptr) scope.Record(state);
  return absl::OkStatus();
}

absl::Status GraphImporter::ReadAttributes(const onnx::NodeProto& node, NodeState& state) const {
  for (const AttributeProto& attr : node.attribute()) {
    state.unread_attrs.insert(attr.name());
    if (std::optional<Attribute> value = ToAttribute(attr)) {
      state.attrs.Set(attr.name(), *std::move(value));
    } else if (attr.type() == AttributeProto::TENSOR) {
      ABSL_ASSIGN_OR_RETURN(state.tensors[attr.name()], tensors_.Read(attr.t()));
    } else if (attr.type() == AttributeProto::SPARSE_TENSOR) {
      ABSL_ASSIGN_OR_RETURN(state.tensors[attr.name()], tensors_.Read(attr.sparse_tensor()));
    }
  }
  return absl::OkStatus();
}

absl::Status GraphImporter::Expand(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                                   const std::string& label, const NodeContext& context) {
  if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
    return InvalidArgument("it has more inputs or outputs than its function");
  }
  expansion_bytes_left_ -=
      function.ByteSizeLong() + (function.node_size() + 1) * kBytesPerExpandedNode;
  for (const auto& [domain, version] : context.opsets)
    expansion_bytes_left_ -= sizeof(std::string) + domain.size();
  const onnx::GraphProto body =
      Instantiate(function, call, context.scope.NewName() + "/", expansion_bytes_left_);
  if (expansion_bytes_left_ < 0) {
    return ResourceExhausted("the model's functions expand to too many nodes (--max-ops)");
  }
  Opsets opsets = context.opsets;
  AddOpsets(function.opset_import(), opsets);
  return AddNodes(body, {context.scope, opsets, label, context.depth + 1});
}

}  // namespace opserve::onnx_import
