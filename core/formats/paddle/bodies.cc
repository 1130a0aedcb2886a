#include "core/formats/paddle/bodies.h"

#include <memory>
#include <utility>

namespace opserve::paddle {

absl::Status AddLoopInputs(const Strings& state, GraphBuilder& body) {
  for (const char* name : {"(iteration)", "(condition)"}) {
    ABSL_RETURN_IF_ERROR(body.AddInput(name, std::nullopt));
  }
  for (const std::string& name : state) ABSL_RETURN_IF_ERROR(body.AddInput(name, std::nullopt));
  return absl::OkStatus();
}

absl::Status AttachBody(GraphBuilder body, size_t declared, const Strings& outputs,
                        const std::string& slot, OpSpec& op) {
  ABSL_ASSIGN_OR_RETURN(Graph graph, std::move(body).FinishBody(outputs));
  Strings captured;
  for (size_t i = declared; i < graph.inputs.size(); ++i) {
    captured.push_back(graph.values[graph.inputs[i]].name);
  }
  op.inputs.emplace_back(slot, std::move(captured));
  op.bodies.push_back(std::make_shared<const Graph>(std::move(graph)));
  return absl::OkStatus();
}

}  // namespace opserve::paddle
