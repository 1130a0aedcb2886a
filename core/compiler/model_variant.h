#ifndef OPSERVE_CORE_COMPILER_MODEL_VARIANT_H_
#define OPSERVE_CORE_COMPILER_MODEL_VARIANT_H_

#include <optional>
#include <string>
#include <vector>

#include "core/compiler/model.h"
#include "core/graph/op_registry.h"

namespace opserve {

// An input, and the output that feeds it in a sequence's next step.
struct StateLink {
  std::string input;
  std::string output;
  int64_t rank;
  // The axis along which the state grows, or 0. The variant takes and gives the state with this
  // axis moved to the front, so that what is appended lies behind all that is there.
  int64_t axis = 0;
};

// Says how a variant differs from its model.
struct VariantSpec {
  std::string ToString() const;

  Strings fetch;  // The variant's first outputs. The states' follow, in order.
  std::vector<StateLink> state;
};

// The value of this name among the graph's outputs, or an error that suggests another.
absl::StatusOr<ValueId> FindOutput(const Graph& graph, const std::string& name);

// Returns the axis along which `output` is `input` with something appended, in the graph or in a
// branch of it.
std::optional<int64_t> GrowthAxis(const Graph& graph, ValueId input, ValueId output, int64_t rank);

// The transposition that moves `axis` to the front.
Ints AxisFirst(int64_t axis, int64_t rank);

// Returns the graph with only the ops that the spec's outputs need.
absl::StatusOr<Graph> MakeVariant(const Model& model, const VariantSpec& spec,
                                  const OpRegistry& ops);

}  // namespace opserve

#endif  // OPSERVE_CORE_COMPILER_MODEL_VARIANT_H_
