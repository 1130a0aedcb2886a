#ifndef OPSERVE_CORE_FORMATS_ONNX_GRAPH_IMPORTER_H_
#define OPSERVE_CORE_FORMATS_ONNX_GRAPH_IMPORTER_H_

#include <map>
#include <string>
#include <tuple>

#include "core/formats/onnx/scope.h"
#include "core/formats/onnx/tensor_reader.h"
#include "core/formats/unsupported.h"

namespace opserve::onnx_import {

// Versions by domain, with "" for ONNX's own.
using Opsets = std::map<std::string, int>;

// Where a node is: in which graph, under which opsets, and how deep in bodies and functions.
struct NodeContext {
  Scope& scope;
  const Opsets& opsets;
  std::string caller;  // In an inlined function, the label of the calling node, for errors.
  int depth = 0;
};

// Turns one model's nodes into ops. It continues after an unsupported node, so that the error can
// list them all. Not thread-safe.
class GraphImporter {
 public:
  GraphImporter(const onnx::ModelProto& model, const TensorReader& tensors, const OpRegistry& ops,
                HostAllocator& allocator);

  absl::StatusOr<Graph> Import(const Strings& fetch);

  // Adds a graph's initializers and nodes. Its inputs must already be defined in the scope.
  absl::Status AddContents(const onnx::GraphProto& graph, const NodeContext& context);

  // Returns nullopt if the type is missing or unsupported, and records an unsupported one.
  std::optional<TensorType> DeclaredType(const onnx::ValueInfoProto& info);

 private:
  absl::Status AddMainGraph(Scope& scope);
  absl::Status AddInitializer(const Var& name, absl::StatusOr<Tensor> tensor, Scope& scope);
  absl::Status AddNodes(const onnx::GraphProto& graph, const NodeContext& context);
  absl::Status AddNode(const onnx::NodeProto& node, const std::string& label,
                       const NodeContext& context);
  absl::Status AddKnownNode(const onnx::NodeProto& node, const onnx::OpSchema* schema, int opset,
                            const std::string& label, const NodeContext& context);
  absl::Status ReadAttributes(const onnx::NodeProto& node, NodeState& state) const;
  absl::Status Expand(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                      const std::string& label, const NodeContext& context);

  const onnx::ModelProto& model_;
  const TensorReader& tensors_;
  const OpRegistry& ops_;
  HostAllocator& allocator_;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>
      functions_;
  int64_t expansion_bytes_left_;
  UnsupportedFeatures unsupported_;
};

// Converts If, Loop or Scan, and uses `importer` to read their bodies.
absl::Status ConvertControlFlow(const onnx::NodeProto& proto, GraphImporter& importer,
                                const NodeContext& context, NodeState& state);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_GRAPH_IMPORTER_H_
