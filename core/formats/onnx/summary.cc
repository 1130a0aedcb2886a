#include "core/formats/onnx/summary.h"

#include <onnx/onnx_pb.h>

#include <set>

#include "core/formats/onnx/converter.h"
#include "core/formats/onnx/wire.h"
#include "core/formats/opdesc/op_desc.h"

namespace opserve {
namespace {

std::optional<TensorType> DeclaredType(const onnx::TypeProto::Tensor& declared) {
  const std::optional<DType> dtype = onnx_import::DTypeFromOnnx(declared.elem_type());
  if (!dtype) return std::nullopt;
  TensorType type{*dtype};
  for (const auto& dim : declared.shape().dim()) {
    type.shape.push_back(dim.has_dim_value() ? dim.dim_value() : -1);
  }
  return type;
}

void CountOps(const onnx::GraphProto& graph, ModelSummary& summary) {
  for (const onnx::NodeProto& node : graph.node()) {
    ++summary
          .op_counts[node.domain().empty() ? node.op_type() : node.domain() + "." + node.op_type()];
    for (const onnx::AttributeProto& attribute : node.attribute()) CountOps(attribute.g(), summary);
  }
}

}  // namespace

absl::StatusOr<ModelSummary> SummarizeOnnx(const ModelFile& file) {
  const absl::StatusOr<std::string> outline = onnx_import::WithoutLargeTensors(file.bytes);
  onnx::ModelProto model;
  if (!outline.ok() || !model.ParseFromString(*outline) || !model.has_graph()) {
    return InvalidArgument(Quote(file.name), " is not an ONNX model, or is truncated");
  }
  const onnx::GraphProto& graph = model.graph();
  ModelSummary summary{.format = "ONNX"};
  std::set<std::string_view> weights;
  for (const onnx::TensorProto& weight : graph.initializer()) weights.insert(weight.name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    ABSL_RETURN_IF_ERROR(CheckText(input.name()));
    if (weights.contains(input.name())) continue;
    summary.inputs.emplace_back(input.name(), DeclaredType(input.type().tensor_type()));
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    ABSL_RETURN_IF_ERROR(CheckText(summary.outputs.emplace_back(output.name())));
  }
  CountOps(graph, summary);
  for (const auto& [op, count] : summary.op_counts) ABSL_RETURN_IF_ERROR(CheckText(op));
  return summary;
}

}  // namespace opserve
