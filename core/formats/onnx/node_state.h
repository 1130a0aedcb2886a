#ifndef OPSERVE_CORE_FORMATS_ONNX_NODE_STATE_H_
#define OPSERVE_CORE_FORMATS_ONNX_NODE_STATE_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/formats/onnx/converter.h"
#include "core/graph/graph_builder.h"

namespace opserve::onnx_import {

// What a converter may ask about the graph that contains its node. Only the importing thread may
// use it.
class GraphContext {
 public:
  virtual ~GraphContext() = default;

  virtual Var NewName() = 0;
  virtual std::optional<DType> KnownDType(const Var& var) = 0;
  virtual std::optional<Shape> KnownShape(const Var& var) = 0;
  virtual bool IsModelInput(const Var& var) const = 0;
  virtual bool IsConstant(const Var& var) const = 0;
  virtual std::optional<Dequantized> FindDequantized(const Var& var) const = 0;
};

// The state behind an OnnxNode: the node without protobuf's types, and what its converter has read
// and emitted so far.
struct NodeState {
  // Runs the converter and checks that it left nothing out. Unless `expand` is then set,
  // `constants` and `emitted` define the node's outputs.
  absl::Status Convert(const Converter& converter);

  GraphContext& graph;
  const OpRegistry& ops;
  HostAllocator& allocator;

  std::string type;
  int opset = 0;
  Vars inputs;
  Vars outputs;
  Attributes attrs;
  Attributes defaults;
  std::map<std::string, Tensor, std::less<>> tensors;

  std::set<std::string, std::less<>> unread_attrs;
  std::set<size_t> read_inputs;
  std::map<size_t, Var> results;
  NamedTensors constants;
  std::vector<OpSpec> emitted;
  bool expand = false;
  absl::Status status;
};

}  // namespace opserve::onnx_import

#endif  // OPSERVE_CORE_FORMATS_ONNX_NODE_STATE_H_
