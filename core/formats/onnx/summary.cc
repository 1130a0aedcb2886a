#include "core/formats/onnx/summary.h"

#include <onnx/onnx_pb.h>

#include <set>

#include "core/base/text.h"
#include "core/formats/onnx/converter.h"
#include "core/formats/onnx/value_type.h"

namespace opserve::onnx_import {
namespace {

std::optional<TensorType> DeclaredType(const onnx::TypeProto::Tensor& declared) {
  const std::optional<DType> dtype = DTypeFromOnnx(declared.elem_type());
  if (!dtype) return std::nullopt;
  return TensorType{*dtype, ToInputShape(declared.shape())};
}

void AddSizeNames(const onnx::ValueInfoProto& value, ModelSummary& summary) {
  std::vector<std::string>& names = summary.size_names[value.name()];
  names.clear();
  for (const auto& size : value.type().tensor_type().shape().dim())
    names.push_back(size.dim_param());
}

void CountOps(const onnx::GraphProto& graph, ModelSummary& summary) {
  for (const onnx::NodeProto& node : graph.node()) {
    ++summary
          .op_counts[node.domain().empty() ? node.op_type() : node.domain() + "." + node.op_type()];
    for (const onnx::AttributeProto& attribute : node.attribute()) CountOps(attribute.g(), summary);
  }
}

}  // namespace

absl::StatusOr<ModelSummary> Summarize(const onnx::GraphProto& graph) {
  ModelSummary summary{.format = "ONNX"};
  std::set<std::string_view> weights;
  for (const onnx::TensorProto& weight : graph.initializer()) weights.insert(weight.name());
  for (const onnx::ValueInfoProto& input : graph.input()) {
    ABSL_RETURN_IF_ERROR(CheckUtf8(input.name()));
    if (weights.contains(input.name())) continue;
    summary.inputs.emplace_back(input.name(), DeclaredType(input.type().tensor_type()));
    AddSizeNames(input, summary);
  }
  for (const onnx::ValueInfoProto& output : graph.output()) {
    ABSL_RETURN_IF_ERROR(CheckUtf8(summary.outputs.emplace_back(output.name())));
    if (const std::optional<TensorType> type = DeclaredType(output.type().tensor_type()))
      summary.output_types[output.name()] = *type;
    AddSizeNames(output, summary);
  }
  CountOps(graph, summary);
  for (const auto& [op, count] : summary.op_counts) ABSL_RETURN_IF_ERROR(CheckUtf8(op));
  return summary;
}

}  // namespace opserve::onnx_import
