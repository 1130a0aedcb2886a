#include "core/graph/typed_graph.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

namespace opserve {

Ints EncodeElements(const Tensor& tensor) {
  Ints elements(tensor.type().elements());
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    elements[i] =
        IsFloat(tensor.type().dtype) ? std::bit_cast<int64_t>(tensor.FloatAt(i)) : tensor.IntAt(i);
  }
  return elements;
}

absl::StatusOr<Tensor> DecodeElements(const TensorType& type, std::span<const int64_t> elements,
                                      HostAllocator& allocator) {
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type, allocator, "a constant"));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    IsFloat(type.dtype)
        ? StoreFloat(type.dtype, tensor.data(), i, std::bit_cast<double>(elements[i]))
        : StoreInt(type.dtype, tensor.data(), i, elements[i]);
  }
  return tensor;
}

ValueId TypedGraph::AddValue(TypedValue value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<int> TypedGraph::CountUses() const {
  std::vector<int> uses(values.size());
  for (const ValueId output : outputs) ++uses[output];
  for (const TypedNode& node : nodes) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  return uses;
}

void TypedGraph::RemoveDeadNodes() {
  std::vector<int> uses = CountUses();
  for (TypedNode& node : std::views::reverse(nodes)) {
    if (std::ranges::any_of(node.outputs, [&](ValueId output) { return uses[output] > 0; })) {
      continue;
    }
    for (const ValueId input : node.inputs) --uses[input];
    node.outputs.clear();
  }
  std::erase_if(nodes, [](const TypedNode& node) { return node.outputs.empty(); });
  for (size_t id = 0; id < values.size(); ++id) {
    if (uses[id] == 0) values[id].constant = Tensor();
  }
}

}  // namespace opserve
