#include "core/graph/eager_context.h"

#include <utility>

#include "core/graph/node_binding.h"

namespace opserve {

absl::StatusOr<std::vector<Tensor>> EagerContext::Run() {
  const size_t slots = node_.schema->inputs().size();
  for (size_t i = 0; i < node_.tensor_attrs.size(); ++i) {
    ABSL_RETURN_IF_ERROR(SetFromTensors(*node_.tensor_attrs[i], inputs_[slots + i], attrs_));
  }
  ABSL_RETURN_IF_ERROR(node_.schema->eager_rule()(*this));
  ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> positions,
                        ResultPositions(node_, results_.size()));
  std::vector<Tensor> outputs;
  for (const size_t position : positions) outputs.push_back(results_[position]);
  return outputs;
}

const std::vector<Tensor>& EagerContext::Inputs(std::string_view slot) const {
  return inputs_.at(FindSlot(node_.schema->inputs(), slot));
}

size_t EagerContext::OutputCount(std::string_view slot) const {
  return node_.outputs.at(FindSlot(node_.schema->outputs(), slot)).size();
}

absl::StatusOr<Tensor> EagerContext::NewOutput(const TensorType& type) {
  ABSL_RETURN_IF_ERROR(CheckResultType(type, services_.allocator));
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, services_.allocator, "an output"));
  return results_.emplace_back(std::move(tensor));
}

}  // namespace opserve
