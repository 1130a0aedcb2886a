#ifndef OPSERVE_CORE_GRAPH_EAGER_CONTEXT_H_
#define OPSERVE_CORE_GRAPH_EAGER_CONTEXT_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/base/cancellation.h"
#include "core/base/status.h"
#include "core/graph/graph.h"

namespace opserve {

// What the runtime provides to an eager op.
struct EagerServices {
  HostAllocator& allocator;
  const Cancellation& cancellation;
  int64_t max_loop_iterations;
  // Runs one of the node's bodies on all its inputs.
  absl::FunctionRef<absl::StatusOr<std::vector<Tensor>>(size_t, std::span<const Tensor>)> run_body;
  bool deterministic;
  uint32_t& random_ops_run;  // In this request, so that no two draw the same numbers.
};

// The inputs and outputs of one run of an eager op. The tensors are on the host in the plain
// layout, and the op must check their types itself. Only the thread that runs the op may call it.
class EagerContext {
 public:
  // `inputs` holds a tensor for each value in node.inputs.
  EagerContext(const Node& node, std::vector<std::vector<Tensor>> inputs, EagerServices services)
      : node_(node), attrs_(node.attrs), inputs_(std::move(inputs)), services_(services) {}

  // Runs the op, and returns a tensor for each of the node's outputs.
  absl::StatusOr<std::vector<Tensor>> Run();

  const Attributes& attrs() const { return attrs_; }
  const EagerServices& services() const { return services_; }
  size_t body_count() const { return node_.bodies.size(); }

  const std::vector<Tensor>& Inputs(std::string_view slot) const;
  bool Has(std::string_view slot) const { return !Inputs(slot).empty(); }
  const Tensor& Input(std::string_view slot) const { return Inputs(slot).at(0); }
  size_t OutputCount(std::string_view slot) const;

  // Outputs are added in slot order, as in a shape rule. NewOutput allocates a tensor for the op to
  // fill.
  absl::StatusOr<Tensor> NewOutput(const TensorType& type);
  void AddOutput(Tensor tensor) { results_.push_back(std::move(tensor)); }

 private:
  const Node& node_;
  Attributes attrs_;
  std::vector<std::vector<Tensor>> inputs_;
  EagerServices services_;
  std::vector<Tensor> results_;
};

}  // namespace opserve

#endif  // OPSERVE_CORE_GRAPH_EAGER_CONTEXT_H_
