#ifndef OPSERVE_CORE_GRAPH_GRAPH_BUILDER_H_
#define OPSERVE_CORE_GRAPH_GRAPH_BUILDER_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/graph/graph.h"
#include "core/graph/op_registry.h"

namespace opserve {

// An op as an OpDesc describes it, with variables by name.
struct OpSpec {
  using Slots = std::vector<std::pair<std::string, Strings>>;

  std::string type;
  Slots inputs;
  Slots outputs;
  Attributes attrs;
  Slots tensor_attrs;  // Attributes whose values are the elements of these variables.
  Bodies bodies;
};

// Drops the nodes on which no output depends.
void RemoveUnneededNodes(Graph& graph);

// Turns ops that run in order, and may assign a variable more than once, into a Graph.
// A variable that is read before anything defines it is an input. One thread at a time may call it.
class GraphBuilder {
 public:
  explicit GraphBuilder(const OpRegistry& ops) : ops_(ops) {}

  // A builder for a body of the next op, which sees this one's constants. The body's inputs are
  // those that it declares, then the variables that it reads from outside.
  GraphBuilder NewBody();

  absl::Status AddInput(const std::string& name, std::optional<TensorType> declared);
  absl::Status AddConstant(const std::string& name, Tensor value);

  // `position` is the op's index in the user's list, for messages.
  absl::Status AddOp(const OpSpec& op, size_t position);
  absl::Status AddOp(const OpSpec& op, const std::string& label);

  // In a body's builder, these also search the enclosing graphs.
  bool Defines(const std::string& name) const;
  const Tensor* FindConstant(const std::string& name) const;

  // Drops the ops that `fetch` does not need. An empty `fetch` stands for every result that no op
  // reads.
  absl::StatusOr<Graph> Finish(const Strings& fetch) &&;

  // As Finish, but `outputs` may be empty, or name variables from outside.
  absl::StatusOr<Graph> FinishBody(const Strings& outputs) &&;

 private:
  absl::Status AddNode(const OpSpec& op, Node node);
  absl::StatusOr<ValueId> Read(const std::string& name);
  absl::StatusOr<ValueId> Fetch(const std::string& name);
  const Tensor* Capture(const std::string& name);
  absl::Status CheckNew(const std::string& name) const;
  ValueId Define(Value value);
  std::vector<ValueId> UnreadResults() const;

  const OpRegistry& ops_;
  GraphBuilder* outer_ = nullptr;
  Graph graph_;
  absl::flat_hash_map<std::string, ValueId> variables_;
  // Maps the name of each intermediate output to its description, for error messages.
  absl::flat_hash_map<std::string, std::string> intermediates_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_GRAPH_BUILDER_H_
