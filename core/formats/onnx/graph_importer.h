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
struct Place {
  Scope& scope;
  const Opsets& opsets;
  std::string caller;  // Names, for errors, the node of the file that this one is expanded from.
  int depth = 0;
};

// Turns a model's nodes into ops. It goes on past what is unsupported, so as to list all of it.
class GraphImporter {
 public:
  GraphImporter(const onnx::ModelProto& model, const TensorReader& tensors, const OpRegistry& ops,
                HostAllocator& allocator);

  absl::StatusOr<Graph> Import(const Strings& fetch);

  // Adds the initializers and the nodes of a graph whose inputs `place` has.
  absl::Status AddContents(const onnx::GraphProto& graph, const Place& place);

  // Counts a type that we lack, and returns none for it, or for a type that is not given.
  std::optional<TensorType> DeclaredType(const onnx::ValueInfoProto& info);

 private:
  absl::Status AddMainGraph(Scope& scope);
  absl::Status AddInitializer(const Var& name, absl::StatusOr<Tensor> tensor, Scope& scope);
  absl::Status AddNodes(const onnx::GraphProto& graph, const Place& place);
  absl::Status AddNode(const onnx::NodeProto& node, const std::string& label, const Place& place);
  absl::Status AddKnownNode(const onnx::NodeProto& node, const onnx::OpSchema* schema, int opset,
                            const std::string& label, const Place& place);
  absl::Status ReadAttributes(const onnx::NodeProto& node, NodeState& state) const;
  absl::Status Expand(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                      const std::string& label, const Place& place);

  const onnx::ModelProto& model_;
  const TensorReader& tensors_;
  const OpRegistry& ops_;
  HostAllocator& allocator_;
  // By domain, name and overload.
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*>
      functions_;
  int64_t expansion_bytes_left_;
  Unsupported unsupported_;
};

// Converts If, Loop or Scan, whose bodies it has `importer` read.
absl::Status ConvertControlFlow(const onnx::NodeProto& proto, GraphImporter& importer,
                                const Place& place, NodeState& state);

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_GRAPH_IMPORTER_H_
